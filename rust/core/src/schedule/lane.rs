//! Turns rows into records on one device.

use serde_json::Map;

use super::bout::{Arena, Attempt, Entrant, Terms};
use super::group::{self, MOST_ALIVE};
use super::rates::{Limit, Resource};
use super::{gather, tune};
use crate::error::Result;
use crate::plan::{Cell, Job, Row, Slot};
use crate::record::{Record, Status};
use crate::stats::{StoppingRule, median};

pub struct Lane<'a> {
    arena: Arena<'a>,
    /// By resource: measured when a cell first needs it, and None inside if that failed.
    limits: [Option<Option<Limit>>; 2],
}

fn rule(job: &Job) -> StoppingRule {
    match job.samples {
        Some(rounds) => StoppingRule::exactly(rounds),
        None if job.quick => StoppingRule::QUICK,
        None => StoppingRule::FULL,
    }
}

impl<'a> Lane<'a> {
    pub fn new(arena: Arena<'a>) -> Self {
        Self {
            arena,
            limits: [None; 2],
        }
    }

    pub fn run(&mut self, row: &Row) -> Result<Vec<Record>> {
        let mut entrants: Vec<_> = row.cells.iter().map(Entrant::new).collect();
        let mut searches = Vec::new();
        for entrant in &mut entrants {
            let mut candidates = Vec::new();
            if self.arena.plan.tune && !entrant.cell.is_partner {
                (candidates, entrant.config) = tune::search(&mut self.arena, row, entrant.cell)?;
            }
            searches.push(Some(candidates).filter(|all| !all.is_empty()));
        }
        let attempts = self.repeat(row, &entrants)?;
        let mut records = Vec::new();
        for ((entrant, attempts), candidates) in entrants.iter().zip(&attempts).zip(searches) {
            let mut record = gather::record(row, self.arena.slot, entrant, attempts);
            if candidates.is_some() && entrant.config.is_none() {
                let text = "no candidate passed, so this is the default; see `candidates` for why";
                record.warnings.push(text.into());
            }
            record.candidates = candidates;
            for resource in [Resource::Memory, Resource::Compute] {
                if resource.rate(&record).is_some() {
                    let limit = self.limit(resource)?;
                    resource.annotate(&mut record, limit, self.arena.slot.cache_bytes);
                }
            }
            records.push(record);
        }
        if row.has_baseline {
            gather::add_speedups(&mut records, &attempts);
        }
        let recorded = records.into_iter().zip(&row.cells);
        Ok(recorded
            .filter(|(_, c)| !c.is_partner)
            .map(|r| r.0)
            .collect())
    }

    /// Each entrant's attempts, up to its first failure.
    fn repeat(&mut self, row: &Row, entrants: &[Entrant]) -> Result<Vec<Vec<Attempt>>> {
        let job = &self.arena.plan.jobs[row.cells[0].job];
        let mut attempts = vec![Vec::new(); entrants.len()];
        let mut sound: Vec<usize> = (0..entrants.len()).collect();
        let mut entrants = entrants.to_vec();
        for _ in 0..job.repeats {
            let terms = Terms {
                params: &row.params,
                rule: rule(job),
                has_baseline: row.has_baseline && sound[0] == 0,
                first_calls_overlap: false,
            };
            let results = group::run(&mut self.arena, &mut entrants, terms, MOST_ALIVE - 1)?;
            let mut survivors = (Vec::new(), Vec::new());
            for ((index, entrant), attempt) in sound.into_iter().zip(entrants).zip(results) {
                if attempt.report.is_ok() {
                    survivors.extend([(index, entrant)]);
                }
                attempts[index].push(attempt);
            }
            (sound, entrants) = survivors;
            if sound.is_empty() {
                break;
            }
        }
        Ok(attempts)
    }

    /// Runs one of benchrun's own cells.
    fn probe(&mut self, cell: &Cell) -> Result<Attempt> {
        let terms = Terms {
            params: &Map::new(),
            rule: rule(&self.arena.plan.jobs[cell.job]),
            has_baseline: false,
            first_calls_overlap: false,
        };
        Ok(group::run(&mut self.arena, &mut [Entrant::new(cell)], terms, 1)?.remove(0))
    }

    fn limit(&mut self, resource: Resource) -> Result<Option<Limit>> {
        if let Some(limit) = self.limits[resource as usize] {
            return Ok(limit);
        }
        let ceiling = match resource {
            Resource::Memory => &self.arena.slot.memory_ceiling,
            Resource::Compute => &self.arena.slot.compute_ceiling,
        };
        let report = self.probe(&ceiling.cell)?.report;
        let work = report.facts.bytes.or(report.facts.flops);
        let limit = work.filter(|_| report.is_ok()).map(|work| Limit {
            per_s: work / median(&report.samples_s),
            headroom: ceiling.headroom,
        });
        self.limits[resource as usize] = Some(limit);
        Ok(limit)
    }

    /// If a failure among `records` may be the device's, tries it, and says what is wrong with it.
    pub fn diagnose(&mut self, records: &[Record]) -> Result<Option<String>> {
        let is_suspect = |record: &Record| {
            !matches!(record.status, Status::Ok | Status::Skipped | Status::Wrong)
        };
        let Some(health) = self.arena.slot.health.as_ref() else {
            return Ok(None);
        };
        if !records.iter().any(is_suspect) {
            return Ok(None);
        }
        let report = self.probe(health)?.report;
        let Slot { label, name, .. } = self.arena.slot;
        Ok(report.failure().map(|failure| {
            let cause = failure.message.lines().next().unwrap_or_default();
            format!("{label} ({name}) has stopped answering: a trivial cell fails there ({cause})")
        }))
    }
}
