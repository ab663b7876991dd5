//! Under `--overlap`, measures several rows at once. Any that cannot be is left to run by itself.

use std::sync::Arc;
use std::{panic, thread};

use nix::sys::resource::{Resource, getrlimit};

use super::batches::MOST_ALIVE;
use super::company::{Company, may_be_from_company};
use super::worker::{Measured, Worker};
use crate::card::Card;
use crate::error::Result;
use crate::plan::{Device, Plan, Row};
use crate::record::Record;

/// Of all the rows of a wave.
const MOST_CELLS: usize = 2 * MOST_ALIVE;
/// For each cell, and again for each row, whose answers and fork servers take some too.
const DESCRIPTORS: usize = 8;

/// How many rows the next wave may have. It halves when one runs short, and grows back by one.
pub struct Width {
    rows: usize,
    most: usize,
    /// This device's share of those that the runner may have open.
    descriptors: usize,
}

impl Width {
    pub fn new(plan: &Plan, device: &Device) -> Self {
        // Candidates fill the cores already, and a card that overflows has one row's budget.
        let is_shareable = !plan.tune && device.solitude.is_none() && device.overflow.is_none();
        let most = if is_shareable { plan.overlap } else { 1 };
        let allowed = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft as usize);
        Self {
            rows: most,
            most,
            descriptors: allowed / plan.devices.len(),
        }
    }

    pub fn fits(&self, rows: usize, cells: usize) -> bool {
        rows <= self.rows && cells <= MOST_CELLS && (rows + cells) * DESCRIPTORS <= self.descriptors
    }

    pub fn learn(&mut self, ran_short: bool) {
        let rows = if ran_short {
            self.rows / 2
        } else {
            self.rows + 1
        };
        self.rows = rows.clamp(1, self.most.max(1));
    }
}

/// Each row has a worker of its own.
pub fn measure<'a>(
    workers: &mut [Worker<'a>],
    rows: &[&'a Row],
    card: Option<&Card>,
) -> Vec<Result<Measured<'a>>> {
    let company = &Arc::new(Company::new(rows.len(), card));
    thread::scope(|scope| {
        let pairs = workers.iter_mut().zip(rows);
        let threads: Vec<_> = pairs
            .map(|(worker, row)| scope.spawn(move || worker.measure_in(company, row)))
            .collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|outcome| outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}

/// For a row that failed in a wave. A fault that comes and goes must not pass in silence.
pub fn note_second_try(records: &mut [Record]) {
    if !records
        .iter()
        .flat_map(|r| &r.failure)
        .any(may_be_from_company)
    {
        let text = "a cell of its row timed out or failed to build beside other rows, and not when \
                    the row ran again alone; if it is just slow, raise --timeout, and if rows share \
                    a port or a file, use --overlap 1";
        records
            .iter_mut()
            .for_each(|r| r.warnings.push(text.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_halves_when_a_row_runs_short_and_grows_back_to_its_limit() {
        let mut width = Width {
            rows: 5,
            most: 5,
            descriptors: 0,
        };
        let widths = [1, 1, 1, 0, 0, 0, 0, 0].map(|ran_short| {
            width.learn(ran_short == 1);
            width.rows
        });
        assert_eq!(widths, [2, 1, 1, 2, 3, 4, 5, 5]);
    }
}
