//! Checks and times each candidate of a case, and picks the fastest correct one.

use serde_json::Value;

use super::answers::Answers;
use super::bout::{Arena, Attempt, Entrant, Terms};
use super::gather::failure_of;
use super::group::{self, MOST_ALIVE};
use crate::error::Result;
use crate::plan::{Cell, Row, Slot};
use crate::record::{Candidate, Status};
use crate::stats::{StoppingRule, median};

/// Heats are not paired with each other, so the best few meet again.
const FINALISTS: usize = 4;

/// Every candidate of `cell`, and the winner, which the caller measures afresh.
pub fn search(
    arena: &mut Arena,
    row: &Row,
    cell: &Cell,
) -> Result<(Vec<Candidate>, Option<Value>)> {
    let answers = Answers::new()?;
    let probe = arena.build(&[&mut Entrant::new(cell)], &row.params, &answers)?;
    let facts = probe.disband().remove(0).facts;
    // With no reference, candidates are compared with the baseline, or else with the default.
    let first = if row.has_baseline {
        &row.cells[0]
    } else {
        cell
    };
    let mut standard = (facts.wants_answer == Some(true)).then_some(first);
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    let width = cores.clamp(FINALISTS, MOST_ALIVE - 1);

    let mut heat = |configs: Vec<Value>| -> Result<Vec<Candidate>> {
        let entrant = |config: &Value| Entrant {
            config: Some(config.clone()),
            ..Entrant::new(cell)
        };
        let terms = Terms {
            params: &row.params,
            rule: StoppingRule::QUICK,
            has_baseline: standard.is_some(),
            first_calls_overlap: true,
        };
        let attempts = loop {
            let leader = standard.map(Entrant::new).into_iter();
            let mut entrants: Vec<_> = leader.chain(configs.iter().map(entrant)).collect();
            let mut attempts = group::run(arena, &mut entrants, terms, width)?;
            attempts.drain(..usize::from(terms.has_baseline));
            // A baseline that fails, or has other inputs, would let a wrong candidate win.
            if standard.is_some_and(|s| s.name != cell.name) && attempts.iter().any(is_unchecked) {
                standard = Some(cell);
            } else {
                break attempts;
            }
        };
        let results = configs.into_iter().zip(&attempts);
        Ok(results
            .map(|(c, attempt)| judge(arena.slot, cell, c, attempt))
            .collect())
    };

    if facts.candidates.is_empty() {
        return Ok((Vec::new(), None));
    }
    let mut candidates = heat(facts.candidates)?;
    let mut best = ranked(&candidates);
    if candidates.len() > width && best.len() > 1 {
        best.truncate(FINALISTS);
        let finals = heat(best.iter().map(|&i| candidates[i].config.clone()).collect())?;
        for (&index, result) in best.iter().zip(finals) {
            candidates[index] = result;
        }
        let all = ranked(&candidates);
        let (finalists, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|i| best.contains(i));
        best = [finalists, rest].concat();
    }
    let winner = best.first().map(|&index| candidates[index].config.clone());
    Ok((candidates, winner))
}

fn is_unchecked(attempt: &Attempt) -> bool {
    attempt.report.is_ok() && attempt.report.facts.check.is_none()
}

fn judge(slot: &Slot, cell: &Cell, config: Value, attempt: &Attempt) -> Candidate {
    let failure = failure_of(&attempt.report, slot, cell, Some(&config));
    Candidate {
        status: failure.as_ref().map_or(Status::Ok, |f| f.status),
        median_s: failure.is_none().then(|| median(&attempt.report.samples_s)),
        config,
        failure,
    }
}

/// The positions of the correct ones, fastest first.
fn ranked(candidates: &[Candidate]) -> Vec<usize> {
    let timed = candidates.iter().enumerate();
    let mut timed: Vec<_> = timed.filter_map(|(i, c)| Some((c.median_s?, i))).collect();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    timed.into_iter().map(|(_, index)| index).collect()
}
