//! Turns rows into records on one device.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Map;

use super::batches::{self, MOST_ALIVE};
use super::company::Hold;
use super::executor::{Attempt, Executor, Rules, Task};
use super::explain::Explainer;
use super::rates::{self, Limit};
use super::{gather, tune};
use crate::error::Result;
use crate::plan::{Ceiling, Cell, Device, Job, Row};
use crate::process::Pool;
use crate::record::{Candidate, Phase, Record, Status};
use crate::stats::{StoppingRule, median};

pub struct Worker<'a> {
    executor: Executor<'a>,
    /// Which keeps each ceiling from when a cell first needs it.
    pool: &'a Pool,
    explainer: Explainer,
    /// The messages of those after which the device has been tried.
    import_failures: HashSet<String>,
}

/// A row that has been timed. Each list has an entry for each of its cells.
pub struct Measured<'a> {
    tasks: Vec<Task<'a>>,
    attempts: Vec<Vec<Attempt>>,
    searches: Vec<Option<Vec<Candidate>>>,
}

fn stopping(job: &Job) -> StoppingRule {
    match job.samples {
        Some(rounds) => StoppingRule::exactly(rounds),
        None if job.quick => StoppingRule::QUICK,
        None => StoppingRule::FULL,
    }
}

impl<'a> Worker<'a> {
    pub fn new(executor: Executor<'a>, pool: &'a Pool) -> Self {
        Self {
            executor,
            pool,
            explainer: Explainer::default(),
            import_failures: HashSet::new(),
        }
    }

    pub fn may_import(&self, row: &Row) -> bool {
        let imports = &self.executor.imports;
        row.cells.iter().all(|cell| imports.failure(cell).is_none())
    }

    pub fn measure_in(&mut self, hold: Hold, row: &'a Row) -> Result<Measured<'a>> {
        let known = self.executor.imports.clone();
        self.executor.company = Some(Arc::clone(&hold.company));
        self.executor.first_hold = Some(hold);
        let measured = self.measure(row);
        (self.executor.company, self.executor.first_hold) = (None, None);
        if measured.is_err() {
            self.executor.imports = known; // one may have been late for the crowd
        }
        measured
    }

    pub fn measure(&mut self, row: &'a Row) -> Result<Measured<'a>> {
        let mut tasks: Vec<_> = row.cells.iter().map(Task::new).collect();
        let mut searches = Vec::new();
        for task in &mut tasks {
            let mut candidates = Vec::new();
            if self.executor.plan.tune && !task.cell.is_partner {
                let (label, width) = (&self.executor.device.label, tune::width());
                (candidates, task.config) =
                    tune::search(&mut self.executor, label, row, task.cell, width)?;
            }
            searches.push(Some(candidates).filter(|all| !all.is_empty()));
        }
        let attempts = self.repeat(row, &tasks)?;
        Ok(Measured {
            tasks,
            attempts,
            searches,
        })
    }

    /// Measures the ceilings and profiles the cells, so it needs the device to itself.
    pub fn conclude(&mut self, row: &Row, measured: Measured) -> Result<Vec<Record>> {
        let Measured {
            mut tasks,
            attempts,
            searches,
        } = measured;
        let mut records = Vec::new();
        for ((task, attempts), candidates) in tasks.iter().zip(&attempts).zip(searches) {
            let mut record = gather::record(row, self.executor.device, task, attempts);
            if candidates.is_some() && task.config.is_none() {
                let text = "no candidate passed, so this is the default; see `candidates` for why";
                record.warnings.push(text.into());
            }
            record.candidates = candidates;
            let device = self.executor.device;
            rates::annotate(&mut record, device, |ceiling| self.limit(ceiling))?;
            records.push(record);
        }
        if row.has_baseline {
            gather::add_speedups(&mut records, &attempts, self.executor.device);
        }
        for (task, record) in tasks.iter_mut().zip(&mut records) {
            self.explainer.add(&mut self.executor, task, record)?;
        }
        let recorded = records.into_iter().zip(&row.cells);
        Ok(recorded
            .filter(|(_, c)| !c.is_partner)
            .map(|r| r.0)
            .collect())
    }

    /// Each task's attempts, up to its first failure.
    fn repeat(&mut self, row: &Row, tasks: &[Task]) -> Result<Vec<Vec<Attempt>>> {
        let job = &self.executor.plan.jobs[row.cells[0].job];
        let mut attempts = vec![Vec::new(); tasks.len()];
        let mut sound: Vec<usize> = (0..tasks.len()).collect();
        let mut tasks = tasks.to_vec();
        for _ in 0..job.repeats {
            let rules = Rules {
                params: &row.params,
                stopping: stopping(job),
                has_baseline: row.has_baseline && sound[0] == 0,
                first_calls_overlap: false,
            };
            let results = batches::run(&mut self.executor, &mut tasks, rules, MOST_ALIVE - 1)?;
            let mut survivors = (Vec::new(), Vec::new());
            for ((index, mut task), attempt) in sound.into_iter().zip(tasks).zip(results) {
                if attempt.report.is_ok() {
                    task.samples_s.extend(&attempt.report.samples_s);
                    survivors.extend([(index, task)]);
                }
                attempts[index].push(attempt);
            }
            (sound, tasks) = survivors;
            if sound.is_empty() {
                break;
            }
        }
        Ok(attempts)
    }

    /// Runs one of benchrun's own cells.
    fn probe(&mut self, cell: &Cell) -> Result<Attempt> {
        let rules = Rules {
            params: &Map::new(),
            stopping: stopping(&self.executor.plan.jobs[cell.job]),
            has_baseline: false,
            first_calls_overlap: false,
        };
        Ok(batches::run(&mut self.executor, &mut [Task::new(cell)], rules, 1)?.remove(0))
    }

    fn limit(&mut self, ceiling: &'a Ceiling) -> Result<Option<Limit>> {
        let probe = format!("{} {}", self.executor.device.label, ceiling.cell.name);
        let pool = self.pool;
        let per_s = pool.remembering(probe, || {
            let report = self.probe(&ceiling.cell)?.report;
            let work = report.facts.bytes.or(report.facts.flops);
            Ok(work
                .filter(|_| report.is_ok())
                .map(|work| work / median(&report.samples_s)))
        })?;
        let headroom = ceiling.headroom;
        Ok(per_s.map(|per_s| Limit { per_s, headroom }))
    }

    /// If a failure among `records` may be the device's, tries it, and says what is wrong with it.
    pub fn diagnose(&mut self, records: &[Record]) -> Result<Option<String>> {
        let is_suspect = |record: &Record| {
            !matches!(record.status, Status::Ok | Status::Skipped | Status::Wrong)
        };
        let Some(health) = self.executor.device.health.as_ref() else {
            return Ok(None);
        };
        // A failed import that is only told again has not been near the device.
        let mut is_new = |record: &Record| match &record.failure {
            Some(f) if f.phase == Phase::Import => self.import_failures.insert(f.message.clone()),
            _ => true,
        };
        if records
            .iter()
            .filter(|r| is_suspect(r))
            .filter(|r| is_new(r))
            .count()
            == 0
        {
            return Ok(None);
        }
        let report = self.probe(health)?.report;
        let Device { label, name, .. } = self.executor.device;
        Ok(report.failure().map(|failure| {
            let cause = failure.message.lines().next().unwrap_or_default();
            format!("{label} ({name}) has stopped answering: a trivial cell fails there ({cause})")
        }))
    }
}
