//! Runs entrants in as few bouts as memory allows: all together, else each with the baseline,
//! else each alone. A cell is `oom` only if it is so by itself.

use super::answers::Answers;
use super::bout::{Arena, Attempt, Entrant, Terms};
use crate::error::Result;

/// Each holds a CUDA context of about 0.5 GB, and half a dozen descriptors.
pub const MOST_ALIVE: usize = 16;

struct Group<'g, 'a, 'e> {
    arena: &'g mut Arena<'a>,
    entrants: &'g mut [Entrant<'e>],
    terms: Terms<'g>,
    answers: Answers,
    attempts: Vec<Option<Attempt>>,
}

/// One attempt for each entrant, with at most `width` of them beside the baseline at a time.
pub fn run(
    arena: &mut Arena,
    entrants: &mut [Entrant],
    terms: Terms,
    width: usize,
) -> Result<Vec<Attempt>> {
    let others: Vec<usize> = (usize::from(terms.has_baseline)..entrants.len()).collect();
    let mut group = Group {
        attempts: vec![None; entrants.len()],
        answers: Answers::new()?,
        arena,
        entrants,
        terms,
    };
    if others.is_empty() {
        group.baseline_alone()?;
    }
    for batch in others.chunks(width) {
        group.together(batch)?;
    }
    Ok(group.attempts.into_iter().flatten().collect())
}

impl Group<'_, '_, '_> {
    /// `who` is in rising order.
    fn bout(&mut self, who: &[usize], with_baseline: bool) -> Result<Vec<Attempt>> {
        let chosen = |index: usize| who.contains(&index) || (with_baseline && index == 0);
        let indexed = self.entrants.iter_mut().enumerate();
        let mut entrants: Vec<_> = indexed.filter(|(i, _)| chosen(*i)).map(|e| e.1).collect();
        let terms = Terms {
            has_baseline: with_baseline,
            ..self.terms
        };
        self.arena.bout(&mut entrants, terms, &mut self.answers)
    }

    /// True until the baseline is known to fail.
    fn has_sound_baseline(&self) -> bool {
        self.terms.has_baseline && self.attempts[0].as_ref().is_none_or(|a| a.report.is_ok())
    }

    /// The baseline's first attempt stands, unless a later one fails.
    fn keep_baseline(&mut self, attempt: Attempt) {
        if self.attempts[0].is_none() || !attempt.report.is_ok() {
            self.attempts[0] = Some(attempt);
        }
    }

    fn baseline_alone(&mut self) -> Result<()> {
        let attempt = self.bout(&[], true)?.remove(0);
        self.keep_baseline(attempt);
        Ok(())
    }

    fn together(&mut self, batch: &[usize]) -> Result<()> {
        let with_baseline = self.has_sound_baseline();
        let mut attempts = self.bout(batch, with_baseline)?;
        let mut lost_partner = false;
        if with_baseline {
            let baseline = attempts.remove(0);
            if baseline.report.is_crowded() {
                self.baseline_alone()?;
                lost_partner = self.has_sound_baseline();
            } else {
                self.keep_baseline(baseline);
            }
        }
        for (&index, mut attempt) in batch.iter().zip(attempts) {
            let had_company = with_baseline || batch.len() > 1;
            let is_crowded = attempt.report.is_crowded() && had_company;
            if is_crowded || (lost_partner && attempt.report.is_ok()) {
                if batch.len() > 1 {
                    self.together(&[index])?;
                    continue;
                }
                attempt = self.bout(batch, false)?.remove(0);
            }
            self.attempts[index] = Some(attempt);
        }
        Ok(())
    }
}
