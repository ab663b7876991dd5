//! Rows that are on one device at once. They prepare side by side, and are timed one at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::card::Card;
use crate::error::{Error, Result};
use crate::process::{Report, Supervisor};
use crate::record::{Failure, Phase, Status};

pub struct Company {
    pub rows: usize,
    /// Other people's processes that were on the card before any of the rows.
    strangers: usize,
    processes: AtomicUsize,
    users: Mutex<Users>,
    changed: Condvar,
}

/// Of the device. Those that want it alone all go before any shares it again, so the rows fall
/// into step, and make their last checks and end side by side. An `RwLock` promises no such order.
#[derive(Default)]
struct Users {
    sharing: usize,
    /// Those that wait for it, and the one that has it.
    wanting_alone: usize,
    is_taken: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    None,
    Shared,
    Alone,
}

impl Company {
    pub fn new(rows: usize, card: Option<&Card>) -> Self {
        Self {
            rows,
            strangers: card.map_or(0, Card::processes),
            processes: AtomicUsize::default(),
            users: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub fn is_several(&self) -> bool {
        self.rows > 1
    }

    /// A batch has this from before its first process starts until its last has gone.
    pub fn join(self: &Arc<Self>) -> Hold {
        let mut hold = Hold {
            company: Arc::clone(self),
            processes: 0,
            current: Use::None,
        };
        hold.share();
        hold
    }

    /// Gives up on a row that the others may have left short of something.
    pub fn vet<'r>(&self, reports: impl IntoIterator<Item = &'r Report>) -> Result<()> {
        let (mut suspects, mut is_short) = (Vec::new(), false);
        for report in reports.into_iter().filter(|_| self.is_several()) {
            let failure = report.failure();
            suspects.extend(failure.filter(|f| may_be_from_company(f)).cloned());
            is_short |= report.facts.lacks_room || failure.is_some_and(|f| f.status == Status::Oom);
        }
        if is_short || !suspects.is_empty() {
            return Err(Error::Crowded(suspects));
        }
        Ok(())
    }
}

/// Other rows take time, and may hold a port or a file that this one's build needs.
fn may_be_from_company(failure: &Failure) -> bool {
    let is_building = matches!(failure.phase, Phase::Import | Phase::Build);
    failure.status == Status::Timeout || (failure.status == Status::Error && is_building)
}

/// A batch's right to run its cells. While it waits for that, they are suspended.
pub struct Hold {
    pub company: Arc<Company>,
    processes: usize,
    current: Use,
}

impl Hold {
    pub fn share(&mut self) {
        self.change_to(Use::Shared);
    }

    /// Returns once no cell of another row is running, starting or ending.
    pub fn take_alone(&mut self, cells: &mut Supervisor) -> Result<()> {
        self.company.vet(cells.reports())?;
        if self.company.is_several() {
            cells.suspend();
        }
        self.count(cells.processes());
        self.change_to(Use::Alone);
        Ok(())
    }

    fn change_to(&mut self, next: Use) {
        let last = std::mem::replace(&mut self.current, next);
        if last == next {
            return;
        }
        let Company { users, changed, .. } = &*self.company;
        let mut users = users.lock().unwrap_or_else(PoisonError::into_inner);
        users.sharing -= usize::from(last == Use::Shared);
        users.wanting_alone -= usize::from(last == Use::Alone);
        users.wanting_alone += usize::from(next == Use::Alone);
        users.is_taken &= last != Use::Alone;
        changed.notify_all();
        let must_wait = |users: &mut Users| match next {
            Use::None => false,
            Use::Shared => users.wanting_alone > 0,
            Use::Alone => users.sharing > 0 || users.is_taken,
        };
        let waited = changed.wait_while(users, must_wait);
        let mut users = waited.unwrap_or_else(PoisonError::into_inner);
        users.sharing += usize::from(next == Use::Shared);
        users.is_taken |= next == Use::Alone;
    }

    /// Notes how many processes the batch has now.
    pub fn count(&mut self, processes: usize) {
        self.company.processes.fetch_add(processes, Relaxed);
        let before = std::mem::replace(&mut self.processes, processes);
        self.company.processes.fetch_sub(before, Relaxed);
    }

    /// How many processes on the card are no row's.
    pub fn strangers(&self, card: &Card) -> usize {
        let ours = self.company.processes.load(Relaxed);
        let newcomers = card.processes().saturating_sub(ours);
        newcomers.max(self.company.strangers)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.count(0);
        self.change_to(Use::None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_whose_timer_lacks_room_is_timed_only_with_no_company() {
        let mut report = Report::default();
        assert!(Company::new(2, None).vet([&report]).is_ok());
        report.facts.lacks_room = true;
        assert!(Company::new(2, None).vet([&report]).is_err());
        assert!(Company::new(1, None).vet([&report]).is_ok());
    }
}
