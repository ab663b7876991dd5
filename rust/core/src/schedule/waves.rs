//! Under `--overlap`, measures several rows at once. Any that cannot be is left to run by itself.

use std::sync::Arc;
use std::{panic, thread};

use nix::sys::resource::{Resource, getrlimit};

use super::batches::MOST_ALIVE;
use super::company::Company;
use super::worker::{Measured, Worker};
use crate::card::Card;
use crate::error::Result;
use crate::plan::{Device, Plan, Row};
use crate::process::MOST_IDLE;
use crate::record::{Failure, Record};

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
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let asked = plan.overlap.unwrap_or(usual(cores / plan.devices.len()));
        let most = if is_shareable { asked } else { 1 };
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

/// For a device with this share of the cores. Each row has a fork server, which the pool is to keep.
fn usual(cores: usize) -> usize {
    (cores / 2).clamp(1, MOST_IDLE)
}

/// Each row has a worker of its own.
pub fn measure<'a>(
    workers: &mut [Worker<'a>],
    rows: &[&'a Row],
    card: Option<&Card>,
) -> Vec<Result<Measured<'a>>> {
    let company = Arc::new(Company::new(rows.len(), card));
    let holds: Vec<_> = rows.iter().map(|_| company.join()).collect();
    thread::scope(|scope| {
        let parts = workers.iter_mut().zip(rows).zip(holds);
        let threads: Vec<_> = parts
            .map(|((worker, row), hold)| scope.spawn(move || worker.measure_in(hold, row)))
            .collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|outcome| outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}

/// `suspects` are the row's failures in a wave. One that comes and goes must not pass in silence.
pub fn note_second_try(records: &mut [Record], suspects: &[Failure]) {
    let mut gone: Vec<_> = suspects.iter().collect();
    for again in records.iter().flat_map(|record| &record.failure) {
        // A message may name a process or a temporary file, so it need not be the same.
        let alike = (0..gone.len()).filter(|&i| gone[i].status == again.status);
        if let Some(index) = alike.max_by_key(|&i| gone[i].message == again.message) {
            gone.remove(index);
        }
    }
    if let Some(failure) = gone.first() {
        let cause = failure.message.lines().next().unwrap_or_default();
        let text = format!(
            "a cell of its row failed beside other rows ({cause}), and not when the row ran again \
             alone; if rows hinder each other, use --overlap 1"
        );
        records
            .iter_mut()
            .for_each(|r| r.warnings.push(text.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_wave_has_a_row_for_two_cores_up_to_six() {
        assert_eq!([0, 3, 8, 64].map(usual), [1, 1, 4, 6]);
    }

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
