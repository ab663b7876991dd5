//! Whether two sides that took turns differ: one pair of processes names the suspects, and fresh
//! pairs try them. The first pair has no vote, since it was chosen for being extreme.

use super::change::{Change, Verdict};
use super::error::{FALSE_ALARMS, StandardError, mean};
use super::interval::PROCESS_SPREAD;

/// The numbers of fresh pairs after which a suspect is judged. The looks share the false alarms.
const LOOKS: [usize; 3] = [4, 8, 16];
/// A short kernel can take one of two times, 7% apart on an H200, as its process's memory falls.
/// Four pairs then agree by luck up to one time in eight, so they convict only of more than this.
const BEYOND_LUCK: f64 = 0.2;

/// From the first pair's ratio of new time to old, and its 95% interval.
pub fn is_suspect(ratio: f64, interval: Option<[f64; 2]>, threshold: f64) -> bool {
    let (size, limit) = (ratio.ln().abs(), threshold.ln_1p());
    let reach = interval.map_or(f64::INFINITY, |[low, high]| (high / low).ln() / 2.0);
    size > limit / 2.0 && size + reach > limit
}

/// From the ratio in each fresh pair of one of `suspects` cells. None asks for another pair.
pub fn confirm(ratios: &[f64], suspects: usize, threshold: f64) -> Option<Change> {
    let is_last = ratios.len() >= LOOKS[LOOKS.len() - 1];
    if !is_last && !LOOKS.contains(&ratios.len()) {
        return None;
    }
    let shifts: Vec<f64> = ratios.iter().map(|ratio| ratio.ln()).collect();
    let mut error = StandardError::of_mean(&shifts)?;
    // A few pairs can agree by luck more closely than processes do.
    let least = (PROCESS_SPREAD / 2.0).powi(2) / ratios.len() as f64;
    error.variance = error.variance.max(least);
    let (shift, limit) = (mean(&shifts), threshold.ln_1p());
    let allowed = FALSE_ALARMS / (suspects.max(1) * LOOKS.len()) as f64;
    let is_real = error.chance_of(shift) < allowed;
    let change = Change::new(shift, Some(error), threshold, is_real);
    let is_settled = match change.verdict {
        Verdict::Slower | Verdict::Faster => ratios.len() > LOOKS[0] || shift.abs() > BEYOND_LUCK,
        Verdict::Same => shift.abs() < limit / 2.0 || shift.abs() + error.reach(0.1) < limit,
        Verdict::Unsure => false,
    };
    (is_settled || is_last).then_some(change)
}
