//! Starts a batch, the cells that are alive together on one device.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::answers::Answers;
use super::company::{Company, Hold};
use super::imports::Imports;
use crate::card::Card;
use crate::error::Result;
use crate::plan::{Cell, Device, Plan};
use crate::process::{Ending, Gauge, Limits, Report, Servers, Supervisor};
use crate::protocol::{Command, Facts};
use crate::record::{Clocks, Status};
use crate::stats::StoppingRule;
use crate::stop::Stop;

/// An oracle runs the reference several times as often as a cell would.
const ORACLE_PATIENCE: f64 = 4.0;

/// A cell, as one process is to run it.
#[derive(Clone)]
pub struct Task<'a> {
    pub cell: &'a Cell,
    pub config: Option<Value>,
    pub uncapturable: Option<String>,
    /// The timer that another cell of its row needs.
    pub timer: Option<&'static str>,
    /// From its earlier repeats.
    pub samples_s: Vec<f64>,
    pub is_oracle: bool,
}

impl<'a> Task<'a> {
    pub fn new(cell: &'a Cell) -> Self {
        Self {
            cell,
            config: cell.config.clone(),
            uncapturable: cell.uncapturable.clone(),
            timer: None,
            samples_s: Vec::new(),
            is_oracle: false,
        }
    }

    pub fn with_config(cell: &'a Cell, config: Value) -> Self {
        Self {
            config: Some(config),
            ..Self::new(cell)
        }
    }

    fn server(&self) -> usize {
        let other = self.cell.oracle_server.filter(|_| self.is_oracle);
        other.unwrap_or(self.cell.server)
    }
}

/// How a batch runs.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub params: &'a Map<String, Value>,
    pub stopping: StoppingRule,
    /// Whether the first task is the baseline of the rest.
    pub has_baseline: bool,
    /// Candidates compile side by side. Other first calls hold the turn, since autotuners time
    /// themselves in them.
    pub first_calls_overlap: bool,
}

/// What became of one task.
#[derive(Clone, Default)]
pub struct Attempt {
    pub report: Report,
    pub took_turns: bool,
    /// Round for round with this task's own.
    pub baseline_samples_s: Option<Vec<f64>>,
    pub clocks: Option<Clocks>,
}

/// What `batches` and `tune` need of a device. Their tests stand in for it.
pub trait Execute {
    /// Runs the tasks as one batch, and gives an attempt for each.
    fn batch(
        &mut self,
        tasks: &mut [&mut Task],
        rules: Rules,
        answers: &mut Answers,
    ) -> Result<Vec<Attempt>>;

    /// Whether a batch may hold several tasks.
    fn is_shared(&self) -> bool {
        true
    }

    /// What a cell says of itself once it is built.
    fn describe(&mut self, cell: &Cell, params: &Map<String, Value>) -> Result<Facts>;
}

/// One device, and the means to run cells on it.
pub struct Executor<'a> {
    pub plan: &'a Plan,
    pub device: &'a Device,
    /// Where logs go.
    pub folder: Option<&'a Path>,
    pub servers: Servers<'a>,
    pub card: Option<&'a Card<'a>>,
    pub imports: Imports,
    /// None unless its row is in a wave.
    pub company: Option<Arc<Company>>,
    /// Taken for that row's first batch, so that the others wait for it however late it starts.
    pub first_hold: Option<Hold>,
    pub budget_bytes: u64,
    pub stop: &'a Stop,
}

impl Execute for Executor<'_> {
    /// A failed capture can leave CUDA unusable, so the batch then starts again in new processes.
    fn batch(
        &mut self,
        tasks: &mut [&mut Task],
        rules: Rules,
        answers: &mut Answers,
    ) -> Result<Vec<Attempt>> {
        loop {
            let alone = || Company::new(1, self.card).into();
            let company = self.company.clone().unwrap_or_else(alone);
            let (mut reports, clocks) = self.try_batch(tasks, rules, answers, &company)?;
            company.vet(&reports)?;
            let mut again = false;
            for (task, report) in tasks.iter_mut().zip(&mut reports) {
                if let Some(Ending::Uncapturable(reason)) = report.ending.clone() {
                    again |= task.uncapturable.replace(reason.clone()).is_none();
                    report.ending = Some(Ending::Failed(report.failing(Status::Error, reason)));
                }
            }
            if again {
                continue;
            }
            let took_turns = reports.iter().filter(|r| r.is_ok()).count() > 1;
            let baseline = reports.first().filter(|r| rules.has_baseline && r.is_ok());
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

    fn is_shared(&self) -> bool {
        self.device.solitude.is_none()
    }

    fn describe(&mut self, cell: &Cell, params: &Map<String, Value>) -> Result<Facts> {
        let built = self.build(&[&mut Task::new(cell)], params, &Answers::new()?)?;
        Ok(built.finish().remove(0).facts)
    }
}

impl<'a> Executor<'a> {
    /// Starts the tasks, which import and build side by side.
    pub(super) fn build(
        &mut self,
        tasks: &[&mut Task],
        params: &Map<String, Value>,
        answers: &Answers,
    ) -> Result<Supervisor<'a>> {
        let needed: Vec<_> = tasks.iter().map(|task| task.server()).collect();
        self.servers.expect(&needed)?;
        let gauge = self.device.overflow.and_then(|o| Gauge::new(o, self.card));
        let budget_bytes = self.budget_bytes / self.company.as_ref().map_or(1, |c| c.rows as u64);
        let mut supervisor = Supervisor::new(budget_bytes, gauge, self.stop);
        for task in tasks {
            let (cell, job) = (task.cell, &self.plan.jobs[task.cell.job]);
            if let Some(report) = self.imports.failure(cell) {
                supervisor.add(Err(report));
                continue;
            }
            let limits = Limits {
                timeout_s: job.timeout_s * if task.is_oracle { ORACLE_PATIENCE } else { 1.0 },
                memory_bytes: job.memory_limit_bytes.unwrap_or(budget_bytes),
            };
            let log = self
                .folder
                .zip(cell.log.as_ref().filter(|_| !task.is_oracle))
                .map(|(folder, name)| folder.join(name));
            let forked = self
                .servers
                .fork(task.server(), limits, log, &answers.files)?;
            supervisor.add(forked.map_err(|printed| Report::unstarted(&printed).into()));
        }
        if let Some(device_bytes) = gauge.map(|gauge| gauge.allowance_bytes(tasks.len())) {
            (0..tasks.len())
                .try_for_each(|i| supervisor.run(i, &Command::Allow { device_bytes }))?;
        }
        for (index, task) in tasks.iter().enumerate() {
            let command = Command::Build {
                spec: &self.plan.jobs[task.cell.job].spec,
                name: &task.cell.name,
                params,
                config: task.config.as_ref(),
                uncapturable: task.uncapturable.as_deref(),
            };
            supervisor.send(index, &command)?;
        }
        supervisor.settle(true)?;
        let cells = tasks.iter().map(|task| task.cell);
        self.imports.learn(cells.zip(supervisor.reports()));
        Ok(supervisor)
    }
}
