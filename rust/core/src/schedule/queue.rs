//! The rows that no lane has finished.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::stop::{Stop, TICK};

struct State {
    waiting: VecDeque<usize>,
    unfinished: usize,
    returned: HashSet<usize>,
}

pub struct Queue(Mutex<State>);

impl Queue {
    pub fn new(rows: usize) -> Self {
        Self(Mutex::new(State {
            waiting: (0..rows).collect(),
            unfinished: rows,
            returned: HashSet::new(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// None once every row is finished. Until then, another lane may yet give one back.
    pub fn take(&self, stop: &Stop) -> Result<Option<usize>> {
        loop {
            stop.check()?;
            let mut state = self.state();
            let row = state.waiting.pop_front();
            if row.is_some() || state.unfinished == 0 {
                return Ok(row);
            }
            drop(state);
            std::thread::sleep(TICK);
        }
    }

    /// False the second time: a row that has brought down two devices is the likely cause.
    pub fn give_back(&self, row: usize) -> bool {
        let mut state = self.state();
        let is_first = state.returned.insert(row);
        if is_first {
            state.waiting.push_front(row);
        }
        is_first
    }

    pub fn finish(&self) {
        self.state().unfinished -= 1;
    }

    pub fn is_finished(&self) -> bool {
        self.state().unfinished == 0
    }
}
