//! Medians with 95% intervals. All errors are taken on logarithms, so they are relative.

use super::error::{LEAST_S, MEDIAN_PENALTY, StandardError, blocks};
use super::order::median;

/// Two processes that run the same kernel differ by about this much, however long they run.
pub const PROCESS_SPREAD: f64 = 0.003;
/// On a GPU they also differ by this for each launch: a 1.4 µs add has read 3.5% off its twin.
const LAUNCH_SPREAD_S: f64 = 0.05e-6;
/// Or by this from a cold cache: twice the rms gap of 100 twins on an H200.
const COLD_SPREAD_S: f64 = 0.2e-6;
/// But by no more than this share of the call, if its flushes go round several buffers.
const MOVING_FLUSH_SPREAD: f64 = 0.01;

/// What a GPU's timer subtracts to have a cold cache.
#[derive(Clone, Copy)]
pub enum Flushes {
    None,
    Fixed,
    Moving,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    /// Of the logarithm. One sample gives none.
    pub half_width: Option<f64>,
}

impl Estimate {
    /// Allows for a [`device_spread`], over `repeats` processes.
    pub fn widened(self, spread: f64, repeats: usize) -> Self {
        let spread = spread / (repeats as f64).sqrt();
        Self {
            half_width: self.half_width.map(|rest| rest.hypot(spread)),
            ..self
        }
    }

    pub fn interval(self) -> Option<[f64; 2]> {
        let factor = self.half_width?.exp();
        Some([self.value / factor, self.value * factor])
    }
}

/// What two processes differ by on a GPU, as a share of the call. The host's clock gives no launches.
pub fn device_spread(call_s: f64, launches: u32, flushes: Flushes) -> f64 {
    if launches == 0 {
        return 0.0;
    }
    let cold_s = match flushes {
        Flushes::None => 0.0,
        Flushes::Fixed => COLD_SPREAD_S,
        Flushes::Moving => COLD_SPREAD_S.min(MOVING_FLUSH_SPREAD * call_s),
    };
    let spread_s = cold_s.max(LAUNCH_SPREAD_S * f64::from(launches));
    spread_s / call_s.max(spread_s)
}

/// The median time, from the samples of each repeat.
pub fn time(repeats: &[impl AsRef<[f64]>]) -> Estimate {
    let all: Vec<f64> = repeats.iter().flat_map(AsRef::as_ref).copied().collect();
    let blocked: Vec<_> = repeats.iter().map(|r| sampling_error(r.as_ref())).collect();
    let count = repeats.len() as f64;
    let within = blocked.into_iter().try_fold(0.0, |sum, error| {
        Some(sum + error?.powi(2) + PROCESS_SPREAD.powi(2))
    });
    let within = within.map(|sum: f64| sum.sqrt() / count);
    let between = mean_error(repeats.iter().map(AsRef::as_ref));
    Estimate {
        value: median(&all),
        half_width: within.into_iter().chain(between).reduce(f64::max),
    }
}

/// The median over rounds of the baseline's time over the cell's. Each repeat is such a pair.
pub fn paired_speedup(repeats: &[(&[f64], &[f64])]) -> Estimate {
    let ratios: Vec<_> = repeats.iter().map(|(b, c)| ratios(b, c)).collect();
    time(&ratios)
}

/// What [`Estimate::widened`] added to the [`time`] of these samples, to give `interval`.
pub fn allowance(repeats: &[impl AsRef<[f64]>], interval: Option<[f64; 2]>) -> f64 {
    let whole = interval.map(|[low, high]| (high / low).ln() / 2.0);
    let both = whole
        .filter(|w| w.is_finite())
        .zip(time(repeats).half_width);
    both.map_or(0.0, |(whole, own)| {
        (whole * whole - own * own).max(0.0).sqrt()
    })
}

/// For cells that did not take turns. Drift between them is in the value and not the interval.
pub fn unpaired_speedup(baseline: Estimate, cell: Estimate) -> Estimate {
    let errors = baseline.half_width.zip(cell.half_width);
    Estimate {
        value: baseline.value.max(LEAST_S) / cell.value.max(LEAST_S),
        half_width: errors.map(|(a, b)| a.hypot(b)),
    }
}

/// A round in which either timer read zero has none, unless that would leave no round.
pub(super) fn ratios(baseline: &[f64], cell: &[f64]) -> Vec<f64> {
    let pairs = baseline.iter().zip(cell);
    let is_read = |&(b, c): &(&f64, &f64)| b.min(*c) > 0.0;
    let is_any_read = pairs.clone().any(|pair| is_read(&pair));
    pairs
        .filter(|pair| is_read(pair) || !is_any_read)
        .map(|(b, c)| b.max(LEAST_S) / c.max(LEAST_S))
        .collect()
}

/// The half-width that noise within one process gives the median of `values`.
pub(super) fn sampling_error(values: &[f64]) -> Option<f64> {
    mean_error(blocks(values))
}

/// Student's half-width for the mean of the groups' log medians.
fn mean_error<'a>(groups: impl Iterator<Item = &'a [f64]>) -> Option<f64> {
    Some(MEDIAN_PENALTY * StandardError::of_log_medians(groups)?.reach(0.05))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shorter_its_launches_the_less_an_interval_claims() {
        let twin = paired_speedup(&[(&[0.965; 24], &[1.0; 24])]);
        let high = |call_s, flushes, repeats| {
            let spread = device_spread(call_s, 1, flushes);
            twin.widened(spread, repeats).interval().unwrap()[1]
        };
        assert!(high(1.4e-6, Flushes::None, 1) > 1.0 && high(1.4e-6, Flushes::None, 4) < 0.985);
        assert!(high(5e-6, Flushes::Fixed, 1) > 1.0 && high(5e-6, Flushes::Moving, 1) < 0.98);
        assert!(high(20e-6, Flushes::Moving, 1) > 0.965 * 1.01);
        assert!(high(200e-6, Flushes::Moving, 1) < 0.965 * 1.004);
        assert!(high(20e-6, Flushes::None, 1) < 0.965 * 1.004);
        let by_host = twin.widened(device_spread(0.0, 0, Flushes::Fixed), 1);
        assert_eq!(by_host.interval(), twin.interval());
    }

    #[test]
    fn a_sample_of_zero_does_not_widen_an_interval() {
        let baseline = [2.0, 2.02, 1.98, 2.01, 1.99, 2.0];
        for position in 0..baseline.len() {
            let mut cell = [1.0, 1.01, 0.99, 1.0, 1.01, 0.99];
            cell[position] = 0.0;
            for (estimate, truth) in [
                (time(&[cell]), 1.0),
                (paired_speedup(&[(&baseline, &cell)]), 2.0),
                (paired_speedup(&[(&cell, &baseline)]), 0.5),
            ] {
                let [low, high] = estimate.interval().unwrap();
                assert!(0.9 * truth < low && high < 1.1 * truth, "{low} {high}");
            }
        }
    }
}
