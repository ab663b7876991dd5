//! Takes cells that are alive together through their phases, one at a time on the device.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::answers::Answers;
use crate::card::Card;
use crate::error::Result;
use crate::plan::{Cell, Plan, Slot};
use crate::process::{Crew, Ending, Limits, Report, Servers};
use crate::protocol::Command;
use crate::record::{Clocks, Status};
use crate::stats::StoppingRule;
use crate::stop::Stop;

const CLOCK_READING_GAP: Duration = Duration::from_millis(25);

/// A cell, as one process is to run it.
#[derive(Clone)]
pub struct Entrant<'a> {
    pub cell: &'a Cell,
    pub config: Option<Value>,
    pub uncapturable: Option<String>,
}

impl<'a> Entrant<'a> {
    pub fn new(cell: &'a Cell) -> Self {
        Self {
            cell,
            config: cell.config.clone(),
            uncapturable: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub params: &'a Map<String, Value>,
    pub rule: StoppingRule,
    /// Whether the first entrant is the baseline of the rest.
    pub has_baseline: bool,
    /// Candidates compile side by side. Other first calls hold the turn, since autotuners time
    /// themselves in them.
    pub first_calls_overlap: bool,
}

/// What became of one entrant.
#[derive(Clone)]
pub struct Attempt {
    pub report: Report,
    pub took_turns: bool,
    /// Round for round with this entrant's own.
    pub baseline_samples_s: Option<Vec<f64>>,
    pub clocks: Option<Clocks>,
}

/// One device, and the means to run cells on it.
pub struct Arena<'a> {
    pub plan: &'a Plan,
    pub slot: &'a Slot,
    pub folder: &'a Path,
    pub servers: Servers<'a>,
    pub card: Option<Card<'a>>,
    pub budget_bytes: u64,
    pub stop: &'a Stop,
}

impl<'a> Arena<'a> {
    /// Starts the entrants, which import and build side by side.
    pub fn build(
        &mut self,
        entrants: &[&mut Entrant],
        params: &Map<String, Value>,
        answers: &Answers,
    ) -> Result<Crew<'a>> {
        let needed: Vec<_> = entrants.iter().map(|e| e.cell.server).collect();
        self.servers.expect(&needed)?;
        let mut crew = Crew::new(self.budget_bytes, self.stop);
        for entrant in entrants {
            let (cell, job) = (entrant.cell, &self.plan.jobs[entrant.cell.job]);
            let limits = Limits {
                timeout_s: job.timeout_s,
                memory_bytes: job.memory_limit_bytes.unwrap_or(self.budget_bytes),
            };
            let log = cell.log.as_ref().map(|name| self.folder.join(name));
            crew.add(
                self.servers
                    .fork(cell.server, limits, log, &answers.files)?,
            );
        }
        for (index, entrant) in entrants.iter().enumerate() {
            let command = Command::Build {
                spec: &self.plan.jobs[entrant.cell.job].spec,
                name: &entrant.cell.name,
                params,
                config: entrant.config.as_ref(),
                uncapturable: entrant.uncapturable.as_deref(),
            };
            crew.send(index, &command)?;
        }
        crew.settle(true)?;
        Ok(crew)
    }

    /// A failed capture can leave CUDA unusable, so the bout then starts again in new processes.
    pub fn bout(
        &mut self,
        entrants: &mut [&mut Entrant],
        terms: Terms,
        answers: &mut Answers,
    ) -> Result<Vec<Attempt>> {
        loop {
            let (mut reports, clocks) = self.hold(entrants, terms, answers)?;
            let mut again = false;
            for (entrant, report) in entrants.iter_mut().zip(&mut reports) {
                if let Some(Ending::Uncapturable(reason)) = report.ending.clone() {
                    again |= entrant.uncapturable.replace(reason.clone()).is_none();
                    report.ending = Some(Ending::Failed(report.failing(Status::Error, reason)));
                }
            }
            if again {
                continue;
            }
            let took_turns = reports.iter().filter(|r| r.is_ok()).count() > 1;
            let baseline = reports.first().filter(|r| terms.has_baseline && r.is_ok());
            let baseline_samples_s = baseline.map(|report| report.samples_s.clone());
            let attempts = reports.into_iter().map(|report| Attempt {
                report,
                took_turns,
                baseline_samples_s: baseline_samples_s.clone(),
                clocks: clocks.clone(),
            });
            return Ok(attempts.collect());
        }
    }

    fn hold(
        &mut self,
        entrants: &[&mut Entrant],
        terms: Terms,
        answers: &mut Answers,
    ) -> Result<(Vec<Report>, Option<Clocks>)> {
        let strangers = self.card.as_ref().map_or(0, Card::processes);
        let mut crew = self.build(entrants, terms.params, answers)?;
        let all = 0..entrants.len();
        let is_baseline = |index| terms.has_baseline && index == 0;
        for index in all.clone().filter(|&index| !is_baseline(index)) {
            answers.consider(crew.report(index));
        }
        if terms.first_calls_overlap {
            all.clone()
                .try_for_each(|index| crew.send(index, &Command::FirstCall))?;
            crew.settle(true)?;
        }
        for index in all.clone() {
            if !terms.first_calls_overlap {
                crew.run(index, &Command::FirstCall)?;
            }
            let answer = answers.role(is_baseline(index));
            crew.run(index, &Command::Check { answer })?;
            if is_baseline(index) && !crew.report(index).is_ok() {
                answers.withdraw(0)?;
            }
            crew.run(index, &Command::WarmUp)?;
        }
        let must_restart = |(report, entrant): (&Report, &&mut Entrant)| {
            matches!(report.ending, Some(Ending::Uncapturable(_))) && entrant.uncapturable.is_none()
        };
        if crew.reports().zip(entrants).any(must_restart) {
            return Ok((crew.disband(), None));
        }
        let mut clocks = self.take_turns(&mut crew, terms)?;
        if let (Some(card), Some(clocks)) = (&self.card, &mut clocks) {
            let newcomers = card.processes().saturating_sub(crew.processes());
            clocks.other_processes = strangers.max(newcomers);
        }
        for index in all {
            let answer = answers.role(is_baseline(index));
            crew.run(index, &Command::CheckAgain { answer })?;
            if is_baseline(index) && !crew.report(index).is_ok() {
                answers.withdraw(1)?;
            }
            crew.dismiss(index);
        }
        Ok((crew.disband(), clocks))
    }

    /// Rounds of one sample from each cell, in an order that reverses every round.
    fn take_turns(&self, crew: &mut Crew, terms: Terms) -> Result<Option<Clocks>> {
        let mut order: Vec<usize> = (0..crew.reports().count()).collect();
        let mut clocks = None;
        let start = Instant::now();
        let mut next_reading = start;
        loop {
            for &index in &order {
                crew.run(index, &Command::Sample)?;
            }
            order.reverse();
            let sound = crew.reports().filter(|report| report.is_ok());
            let samples: Vec<&[f64]> = sound.map(|report| &report.samples_s[..]).collect();
            let has_baseline = terms.has_baseline && crew.report(0).is_ok();
            let elapsed_s = start.elapsed().as_secs_f64();
            let is_enough = terms.rule.is_met(&samples, has_baseline, elapsed_s);
            if let Some(card) = &self.card
                && (is_enough || Instant::now() >= next_reading)
            {
                card.read(&mut clocks);
                next_reading = Instant::now() + CLOCK_READING_GAP;
            }
            if is_enough {
                return Ok(clocks);
            }
        }
    }
}
