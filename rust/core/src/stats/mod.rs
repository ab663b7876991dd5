//! From samples to figures. docs/measuring.md gives the method and its reasons.

mod interval;
mod order;
mod stopping;

pub use interval::{Estimate, PROCESS_SPREAD, paired_speedup, time, unpaired_speedup};
pub use order::{median, p90};
pub use stopping::StoppingRule;
