//! The runner's side of a cell's parent, which reports how the cell ended and cleans up after it.

use std::io;
use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::lines::{Lines, await_readable};
use super::tree::Tree;
use crate::error::Result;
use crate::protocol::KeeperMessage;
use crate::stop::{Stop, TICK};

const START_PATIENCE: Duration = Duration::from_secs(60);
/// A process that holds many gigabytes, or waits on a sick driver, is slow to die.
const END_PATIENCE: Duration = Duration::from_secs(30);
const END_PATIENCE_WHEN_STOPPED: Duration = Duration::from_secs(1);

pub enum Exit {
    Signal(i32),
    Code(i32),
    /// The keeper itself was killed, which takes the cell with it.
    Unknown,
}

pub struct Keeper<'a> {
    lifeline: Lines,
    keeper: Pid,
    cell: Pid,
    scratch: PathBuf,
    stop: &'a Stop,
    released_at: Option<Instant>,
}

impl<'a> Keeper<'a> {
    /// None if the fork server died first.
    pub fn await_start(mut lifeline: Lines, stop: &'a Stop) -> Result<Option<Self>> {
        let start = Instant::now();
        while lifeline.fd().is_some() && start.elapsed() < START_PATIENCE {
            match lifeline.next() {
                Some(Ok(KeeperMessage::Started {
                    keeper,
                    cell,
                    scratch,
                })) => {
                    return Ok(Some(Self {
                        lifeline,
                        keeper: Pid::from_raw(keeper),
                        cell: Pid::from_raw(cell),
                        scratch,
                        stop,
                        released_at: None,
                    }));
                }
                Some(Ok(KeeperMessage::Trouble { message })) => Err(io::Error::other(message))?,
                _ => await_readable(lifeline.fd(), TICK),
            }
            stop.check()?;
        }
        Ok(None)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.lifeline.fd()
    }

    pub fn tree(&self) -> Tree {
        Tree::below(self.keeper.as_raw(), self.cell.as_raw())
    }

    /// The keeper leaves the cell unreaped until it is released, so until then the id is the cell's.
    fn holds_cell(&self) -> bool {
        self.released_at.is_none() && self.fd().is_some()
    }

    pub fn signal_cell(&self, signal: Signal) {
        if self.holds_cell() {
            let _ = kill(self.cell, signal);
        }
    }

    pub fn signal_group(&self, signal: Signal) {
        if self.holds_cell() {
            let _ = killpg(self.cell, signal);
        }
    }

    /// How the cell ended, once it has.
    pub fn exit(&mut self) -> Option<Exit> {
        match self.lifeline.next() {
            Some(Ok(KeeperMessage::Ended { signal, exit_code })) => {
                signal.map(Exit::Signal).or(exit_code.map(Exit::Code))
            }
            _ => self.fd().is_none().then_some(Exit::Unknown),
        }
    }

    /// Has the cell and everything it started killed.
    pub fn release(&mut self) {
        if self.holds_cell() {
            self.signal_group(Signal::SIGKILL);
            let _ = kill(self.keeper, Signal::SIGCONT);
        }
        let _ = self.lifeline.socket.shutdown(Shutdown::Write);
        self.released_at.get_or_insert_with(Instant::now);
    }

    /// Releases the cell, and waits until nothing of it is left.
    pub fn reap(&mut self) {
        self.release();
        while self.fd().is_some() {
            let waited = self.released_at.map_or(Duration::ZERO, |at| at.elapsed());
            if self.stop.is_requested() && waited > END_PATIENCE_WHEN_STOPPED {
                return; // the keeper finishes without us
            }
            await_readable(self.fd(), TICK);
            while self.lifeline.next::<KeeperMessage>().is_some() {}
            if waited > END_PATIENCE && self.fd().is_some() {
                let _ = kill(self.keeper, Signal::SIGKILL);
                break;
            }
        }
        // It is still there only if the keeper was killed.
        let _ = std::fs::remove_dir_all(std::mem::take(&mut self.scratch));
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        self.reap();
    }
}
