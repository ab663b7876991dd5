//! Cells that are alive together. Only those that hold a command run; the rest are suspended.

use std::time::{Duration, Instant};

use super::cell::CellProcess;
use super::gauge::Gauge;
use super::lines::await_readable;
use super::report::{Ending, Report};
use crate::error::Result;
use crate::protocol::Command;
use crate::stop::{Stop, TICK};

/// A longer gap between two looks is the runner's doing, as after Ctrl-Z, and no cell pays for it.
const LONGEST_CHARGE: Duration = Duration::from_millis(500);
/// A suspended cell can still grow, through a detached child.
const IDLE_WEIGHING_GAP: Duration = Duration::from_millis(250);
/// A thread that waits on a disk or a driver stops only when that wait ends.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

struct Member<'a> {
    /// Or the report of one that could not start.
    process: std::result::Result<CellProcess<'a>, Box<Report>>,
    is_dismissed: bool,
    weighed_at: Instant,
}

impl<'a> Member<'a> {
    fn living(&mut self) -> Option<&mut CellProcess<'a>> {
        let process = self.process.as_mut().ok()?;
        (process.report.is_ok() && !self.is_dismissed).then_some(process)
    }
}

pub struct Supervisor<'a> {
    members: Vec<Member<'a>>,
    budget_bytes: u64,
    gauge: Option<Gauge<'a>>,
    stop: &'a Stop,
}

impl<'a> Supervisor<'a> {
    pub fn new(budget_bytes: u64, gauge: Option<Gauge<'a>>, stop: &'a Stop) -> Self {
        Self {
            members: Vec::new(),
            budget_bytes,
            gauge,
            stop,
        }
    }

    pub fn add(&mut self, process: std::result::Result<CellProcess<'a>, Box<Report>>) {
        if let Ok(process) = &process {
            self.budget_bytes = self.budget_bytes.max(process.limits.memory_bytes);
        }
        self.members.push(Member {
            process,
            is_dismissed: false,
            weighed_at: Instant::now(),
        });
    }

    pub fn report(&self, index: usize) -> &Report {
        match &self.members[index].process {
            Ok(process) => &process.report,
            Err(report) => report,
        }
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        (0..self.members.len()).map(|index| self.report(index))
    }

    /// How many processes the living cells have, children included.
    pub fn processes(&mut self) -> usize {
        self.living().map(|cell| cell.tree.processes()).sum()
    }

    fn living(&mut self) -> impl Iterator<Item = &mut CellProcess<'a>> {
        self.members.iter_mut().filter_map(Member::living)
    }

    /// Every living cell's record gets this warning.
    pub fn warn(&mut self, text: &str) {
        self.living().for_each(|cell| cell.report.warn(text.into()));
    }

    /// Even a cell that is alone in its batch. Returns once they are still: a process's threads
    /// run on until the one that takes the signal gets a core.
    pub fn suspend(&mut self) {
        self.living().for_each(|cell| cell.suspend());
        let start = Instant::now();
        while !self.living().all(|cell| cell.tree.is_still()) && start.elapsed() < STOP_PATIENCE {
            std::thread::sleep(TICK / 10);
        }
    }

    /// Sets one cell going. A cell that has failed is passed over.
    pub fn send(&mut self, index: usize, command: &Command) -> Result<()> {
        let cell = self.members[index].living();
        cell.map_or(Ok(()), |cell| cell.send(command))
    }

    /// Gives one cell the turn, for one command.
    pub fn run(&mut self, index: usize, command: &Command) -> Result<()> {
        self.send(index, command)?;
        self.settle(!matches!(
            command,
            Command::Sample { .. } | Command::ReadClock { .. }
        ))
    }

    /// Returns when no cell is busy. `weigh_after` looks at memory however short the work was.
    pub fn settle(&mut self, weigh_after: bool) -> Result<()> {
        let has_company = self.members.len() > 1;
        let mut looked_at = Instant::now();
        while self.living().any(|cell| cell.is_busy()) {
            self.stop.check()?;
            let cells: Vec<&CellProcess> = self.living().map(|cell| &*cell).collect();
            await_readable(cells.iter().flat_map(|cell| cell.fds()), TICK);
            let elapsed = looked_at.elapsed().min(LONGEST_CHARGE);
            looked_at = Instant::now();
            for member in &mut self.members {
                let unweighed = member.weighed_at.elapsed();
                let Some(cell) = member.living() else {
                    continue;
                };
                let was_busy = cell.is_busy();
                cell.attend(elapsed.as_secs_f64())?;
                let is_done = was_busy && !cell.is_busy();
                if is_done && has_company {
                    cell.suspend();
                }
                let gap = if was_busy { TICK } else { IDLE_WEIGHING_GAP };
                if cell.report.is_ok() && (unweighed >= gap || (is_done && weigh_after)) {
                    cell.weigh();
                    if was_busy && cell.report.is_ok() && self.gauge.is_some_and(|g| g.is_empty()) {
                        cell.evict("GPU");
                    }
                    member.weighed_at = Instant::now();
                }
            }
            self.relieve();
        }
        Ok(())
    }

    /// If the cells together hold too much, the largest goes.
    fn relieve(&mut self) {
        let budget_bytes = self.budget_bytes;
        let cells: Vec<_> = self.living().collect();
        let at_most: u64 = cells.iter().map(|cell| cell.tree.rss_bytes).sum();
        if cells.len() < 2 || at_most <= budget_bytes {
            return;
        }
        let held: u64 = cells.iter().map(|c| c.tree.proportional_bytes()).sum();
        if held > budget_bytes
            && let Some(largest) = cells.into_iter().max_by_key(|cell| cell.tree.rss_bytes)
        {
            largest.evict("machine");
        }
    }

    pub fn end(&mut self, index: usize, ending: Ending) {
        if let Some(cell) = self.members[index].living() {
            cell.end(ending);
        }
    }

    /// Frees the memory of a cell that has finished, without waiting for it to go.
    pub fn dismiss(&mut self, index: usize) {
        let member = &mut self.members[index];
        member.living().map(CellProcess::release);
        member.is_dismissed = true;
    }

    /// Returns once every cell is gone.
    pub fn finish(mut self) -> Vec<Report> {
        self.living().for_each(CellProcess::release);
        let processes = self.members.drain(..).map(|member| member.process);
        let reports = processes.map(|p| p.map_or_else(|report| *report, CellProcess::into_report));
        reports.collect()
    }
}

impl Drop for Supervisor<'_> {
    /// All die side by side, before any is waited for.
    fn drop(&mut self) {
        self.living().for_each(CellProcess::release);
    }
}
