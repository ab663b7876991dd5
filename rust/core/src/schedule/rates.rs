//! GB/s and TFLOP/s, their share of the device's ceilings, and times too good to be true.

use crate::record::Record;

#[derive(Clone, Copy)]
pub struct Limit {
    /// As measured on this device.
    pub per_s: f64,
    pub headroom: f64,
}

#[derive(Clone, Copy)]
pub enum Resource {
    Memory,
    Compute,
}

impl Resource {
    /// The bytes or operations of a timed cell, each second.
    pub fn rate(self, record: &Record) -> Option<f64> {
        let work = match self {
            Self::Memory => record.bytes,
            Self::Compute => record.flops,
        };
        let call_s = record.median_s? * record.units.unwrap_or(1.0);
        Some(work? / call_s).filter(|rate| rate.is_finite() && *rate > 0.0)
    }

    /// A workload's own metric of the same name wins.
    pub fn annotate(self, record: &mut Record, limit: Option<Limit>, cache_bytes: f64) {
        let Some(rate) = self.rate(record) else {
            return;
        };
        let (rate_name, scale, share_name, field) = match self {
            Self::Memory => ("gb_per_s", 1e9, "memory_ceiling_share", "bytes"),
            Self::Compute => ("tflop_per_s", 1e12, "compute_ceiling_share", "flops"),
        };
        let metrics = &mut record.metrics;
        metrics.entry(rate_name).or_insert((rate / scale).into());
        let Some(limit) = limit else { return };
        let mut share = rate / limit.per_s;
        metrics.entry(share_name).or_insert(share.into());
        match self {
            Self::Compute => record.ceiling_flops_per_s = Some(limit.per_s),
            Self::Memory => record.ceiling_bytes_per_s = Some(limit.per_s),
        }
        if let (Self::Memory, Some("warm"), Some(bytes)) =
            (self, record.cache.as_deref(), record.bytes)
        {
            share *= 1.0 - cache_bytes / bytes; // what the cache can hold need not come from memory
        }
        if share > limit.headroom {
            record.warnings.push(format!(
                "the time is physically impossible for the declared `{field}` on this device; \
                 check that figure, and that the call does all of its work"
            ));
        }
    }
}
