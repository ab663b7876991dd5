//! When a row has been sampled enough.

use super::interval::{ratios, sampling_error};

/// Sampling further is no use once its error is near the spread between processes. That of short
/// calls comes on top.
const TIGHT: f64 = 0.004;
/// No budget cuts a row shorter than this.
const FEWEST_ROUNDS: usize = 6;

#[derive(Clone, Copy)]
pub struct StoppingRule {
    first_look: usize,
    most_rounds: usize,
    budget_s_per_cell: f64,
}

impl StoppingRule {
    pub const FULL: Self = Self {
        first_look: 24,
        most_rounds: 384,
        budget_s_per_cell: 1.0,
    };
    pub const QUICK: Self = Self {
        first_look: 12,
        most_rounds: 12,
        budget_s_per_cell: 0.1,
    };

    pub fn exactly(rounds: usize) -> Self {
        Self {
            first_look: rounds,
            most_rounds: rounds,
            budget_s_per_cell: f64::INFINITY,
        }
    }

    /// `cells` have one sample from each round. If `has_baseline`, it is the first of them.
    /// `spread` is the `device_spread` of the cell at an index.
    ///
    /// The interval is looked at only when the rounds have doubled. Each look is a chance to stop
    /// on an interval that is narrow by luck.
    pub fn is_met(
        &self,
        cells: &[&[f64]],
        has_baseline: bool,
        elapsed_s: f64,
        spread: impl Fn(usize) -> f64,
    ) -> bool {
        let Some(rounds) = cells.first().map(|samples| samples.len()) else {
            return true;
        };
        let is_spent = elapsed_s >= self.budget_s_per_cell * cells.len() as f64;
        // An even count has each cell going first as often as last.
        if rounds >= self.most_rounds || (is_spent && rounds >= FEWEST_ROUNDS && rounds % 2 == 0) {
            return true;
        }
        if rounds % self.first_look != 0 || !(rounds / self.first_look).is_power_of_two() {
            return false;
        }
        let is_tight = |values: &[f64], spread| {
            sampling_error(values).is_some_and(|e| e <= TIGHT.hypot(spread))
        };
        if has_baseline && cells.len() > 1 {
            let wider = |i| spread(0).max(spread(i));
            (1..cells.len()).all(|i| is_tight(&ratios(cells[0], cells[i]), wider(i)))
        } else {
            (0..cells.len()).all(|i| is_tight(cells[i], spread(i)))
        }
    }
}
