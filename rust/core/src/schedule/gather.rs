//! Gathers a cell's attempts, one for each repeat, into its record.

use super::executor::{Attempt, Task};
use crate::card;
use crate::plan::{Device, Row};
use crate::process::Report;
use crate::record::{Against, Failure, Record, Status};
use crate::stats::{self, Estimate};

/// No kernel runs in less, so the device was given no work.
const LEAST_DEVICE_TIME_S: f64 = 100e-9;

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The failure, with the command that repeats it on the device of this `label`.
///
/// `is_own_baseline` says that it was compared with its own default, and not with the row's.
pub fn failure_of(
    report: &Report,
    label: &str,
    task: &Task,
    is_own_baseline: bool,
) -> Option<Failure> {
    let cell = task.cell;
    let mut failure = report.failure()?.clone();
    let check = report.facts.check.as_ref();
    // Under `--strict`, even a reference may have run in a process that was built as the baseline.
    let is_strict = report.facts.question.is_some();
    let needs_baseline = failure.status == Status::Wrong
        && (is_strict || check.is_some_and(|c| c.against == Against::Baseline));
    let options = format!("--device {label}{}", failure.rerun);
    failure.rerun = match (&cell.rerun, &cell.rerun_pair) {
        (alone, Some(pair)) if needs_baseline || alone.is_none() => format!("{pair} {options}"),
        (Some(alone), _) => {
            let mut command = format!("{alone} {options}");
            if let Some(config) = &task.config {
                command += &format!(" --config {}", quoted(&config.to_string()));
            }
            if needs_baseline && is_own_baseline {
                command += &format!(" --baseline={}", quoted(&cell.name));
            }
            if needs_baseline {
                command += " --with-baseline";
            }
            command
        }
        (None, _) => String::new(),
    };
    Some(failure)
}

fn samples(attempts: &[Attempt]) -> Vec<&[f64]> {
    attempts.iter().map(|a| &a.report.samples_s[..]).collect()
}

fn spread(attempts: &[Attempt]) -> f64 {
    let facts = &attempts[0].report.facts;
    facts.device_spread(&samples(attempts).concat())
}

/// A cell is not repeated once it fails, so the last of `attempts` gives its status.
pub fn record(row: &Row, device: &Device, task: &Task, attempts: &[Attempt]) -> Record {
    let last = &attempts[attempts.len() - 1];
    let (cell, report, facts) = (task.cell, &last.report, &last.report.facts);
    let failure = failure_of(report, &device.label, task, false);
    let status = failure.as_ref().map_or(Status::Ok, |f| f.status);
    let peak = |of: fn(&Report) -> Option<u64>| attempts.iter().flat_map(|a| of(&a.report)).max();
    let has_log = attempts.iter().any(|attempt| attempt.report.has_log);
    let mut record = Record {
        suite: row.suite.clone(),
        bench: row.bench.clone(),
        name: cell.name.clone(),
        params: row.params.clone(),
        status,
        baseline: row.has_baseline.then(|| row.cells[0].name.clone()),
        device: device.name.clone(),
        device_uuid: device.uuid.clone(),
        timer: facts.timer.clone(),
        cache: facts.cache.clone(),
        inner: facts.inner,
        config: task.config.clone(),
        peak_rss_bytes: match status {
            Status::Oom => Some(report.seen_peak_bytes).filter(|&bytes| bytes > 0),
            _ => peak(|r| Some(r.facts.peak_rss_bytes? + r.descendant_peak_bytes)),
        },
        rss_delta_bytes: peak(|r| r.facts.rss_delta_bytes),
        peak_device_bytes: peak(|r| r.facts.peak_device_bytes),
        check: facts.check.clone(),
        metrics: facts.metrics.clone(),
        flops: facts.flops,
        bytes: facts.bytes,
        units: facts.units,
        compute_type: facts.compute_type.clone(),
        host_s: facts.host_s,
        build_s: attempts[0].report.facts.build_s,
        first_call_s: attempts[0].report.facts.first_call_s,
        failure,
        log: cell.log.clone().filter(|_| has_log),
        source_digests: report.sources.clone(),
        position: cell.position,
        fingerprint: cell.fingerprint.clone(),
        ..Record::default()
    };
    for attempt in attempts {
        let clocks = attempt.clocks.as_ref().filter(|_| status == Status::Ok);
        let of_card = clocks.map(card::warnings).unwrap_or_default();
        for warning in attempt.report.warnings.iter().chain(&of_card) {
            if !record.warnings.contains(warning) {
                record.warnings.push(warning.clone());
            }
        }
    }
    if status == Status::Ok {
        let repeats = samples(attempts);
        let time = stats::time(&repeats).widened(spread(attempts), repeats.len());
        let all = repeats.concat();
        record.median_s = Some(time.value);
        let is_starved = attempts.iter().any(|a| a.report.facts.is_starved);
        record.starved = Some(is_starved);
        record.median_ci = time.interval().filter(|_| !is_starved);
        record.p90_s = Some(stats::p90(&all));
        record.samples_per_repeat = Some(repeats.iter().map(|r| r.len()).collect());
        record.samples_s = Some(all);
        record.clocks = last.clocks.clone();
        if is_zero(&record) {
            record.warnings.push(
                "the time is zero: the call gives the device no work, so it has no speedup; to \
                 time host code, use --timer wall"
                    .into(),
            );
        }
    }
    record
}

fn is_zero(record: &Record) -> bool {
    let least_s = match record.timer.as_deref() {
        Some("wall") => 0.0,
        _ => LEAST_DEVICE_TIME_S,
    };
    let units = record.units.unwrap_or(1.0);
    record.median_s.is_some_and(|s| s * units <= least_s)
}

/// Gives each record its speedup over the first.
pub fn add_speedups(records: &mut [Record], attempts: &[Vec<Attempt>], device: &Device) {
    let is_timed = |record: &Record| record.status == Status::Ok && !is_zero(record);
    let [baseline, others @ ..] = records else {
        return;
    };
    if !is_timed(baseline) {
        return;
    }
    baseline.speedup = Some(1.0);
    baseline.speedup_ci = Some([1.0, 1.0]);
    baseline.paired = Some(attempts[0].iter().all(|attempt| attempt.took_turns));
    for (record, own) in others.iter_mut().zip(&attempts[1..]) {
        if !is_timed(record) {
            continue;
        }
        let paired = paired_speedup(own);
        let speedup = paired.unwrap_or_else(|| {
            let crowded = "it does not fit in memory beside the baseline";
            record.warnings.push(format!(
                "unpaired: {}, so drift between them is in its speedup; --repeats evens that out",
                device.solitude.as_deref().unwrap_or(crowded)
            ));
            stats::unpaired_speedup(
                stats::time(&samples(&attempts[0])),
                stats::time(&samples(own)),
            )
        });
        let speedup = speedup.widened(spread(&attempts[0]).max(spread(own)), own.len());
        record.speedup = Some(speedup.value);
        let is_starved = [record.starved, baseline.starved].contains(&Some(true));
        record.speedup_ci = speedup.interval().filter(|_| !is_starved);
        record.paired = Some(paired.is_some());
    }
}

fn paired_speedup(attempts: &[Attempt]) -> Option<Estimate> {
    let pairs = attempts.iter().map(|attempt| {
        let baseline = attempt.baseline_samples_s.as_deref()?;
        Some((baseline, &attempt.report.samples_s[..]))
    });
    Some(stats::paired_speedup(&pairs.collect::<Option<Vec<_>>>()?))
}
