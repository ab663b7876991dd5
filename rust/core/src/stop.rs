//! The request to end a sweep early, which every wait looks at.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// No wait goes longer than this without looking at the request, the clock and memory.
pub const TICK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Stop(AtomicBool);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_requested() {
            return Err(Error::Stopped);
        }
        Ok(())
    }

    /// Sleeps for `patience`, unless the request comes first.
    pub fn linger(&self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < patience {
            self.check()?;
            std::thread::sleep(TICK);
        }
        self.check()
    }
}
