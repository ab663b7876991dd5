//! From samples to figures. docs/measuring.md gives the method and its reasons.

mod change;
mod confirm;
mod error;
mod interval;
mod order;
mod steps;
mod stopping;

pub use change::{Change, Changes, Matched, Verdict, changes};
pub use confirm::{confirm, is_suspect};
pub use interval::{
    Estimate, Flushes, PROCESS_SPREAD, allowance, device_spread, paired_speedup, time,
    unpaired_speedup,
};
pub use order::{median, p90};
pub use steps::{Series, Step, steps};
pub use stopping::StoppingRule;
