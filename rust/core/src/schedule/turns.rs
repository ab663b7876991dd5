//! The rounds in which a batch's cells are timed.

use std::time::{Duration, Instant};

use nix::sched::sched_getcpu;
use serde_json::Map;

use super::answers::Answers;
use super::executor::{Executor, Rules, Task};
use crate::error::Result;
use crate::process::Supervisor;
use crate::protocol::{Command, Role};
use crate::record::Clocks;

const CLOCK_READING_GAP: Duration = Duration::from_millis(25);

impl<'a> Executor<'a> {
    /// Rounds of one sample from each cell, in an order that reverses every round.
    pub(super) fn take_turns(
        &mut self,
        supervisor: &mut Supervisor,
        rules: Rules,
    ) -> Result<Option<Clocks>> {
        let mut order: Vec<usize> = (0..supervisor.reports().count()).collect();
        let mut companion = self.companion(supervisor)?;
        let mut clocks = None;
        let start = Instant::now();
        let mut next_reading = start;
        loop {
            let core = sched_getcpu().ok(); // which is free while this thread waits
            let sample = Command::Sample { core };
            if let Some(companion) = &mut companion {
                companion.run(0, &sample)?;
            }
            for &index in &order {
                supervisor.run(index, &sample)?;
            }
            order.reverse();
            let sound: Vec<_> = supervisor.reports().filter(|r| r.is_ok()).collect();
            let spread = |i: usize| sound[i].facts.device_spread(&sound[i].samples_s);
            let samples: Vec<&[f64]> = sound.iter().map(|report| &report.samples_s[..]).collect();
            let has_baseline = rules.has_baseline && supervisor.report(0).is_ok();
            let elapsed_s = start.elapsed().as_secs_f64();
            let is_enough = rules
                .stopping
                .is_met(&samples, has_baseline, elapsed_s, spread);
            if let Some(card) = &self.card
                && (is_enough || Instant::now() >= next_reading)
            {
                card.read(&mut clocks);
                next_reading = Instant::now() + CLOCK_READING_GAP;
            }
            if is_enough {
                break;
            }
        }
        if let Some(failure) = companion.as_ref().and_then(|c| c.report(0).failure()) {
            let cause = failure.message.lines().next().unwrap_or_default();
            supervisor.warn(&format!(
                "no other process could take turns with it ({cause}), so each kernel may read \
                 0.3 µs more than in a row of several impls"
            ));
        }
        Ok(clocks)
    }

    /// For a lone cell under `graph`, so that it is timed in the state of one that takes turns.
    fn companion(&mut self, cells: &Supervisor) -> Result<Option<Supervisor<'a>>> {
        let sound = cells.reports().filter(|report| report.is_ok());
        let timers: Vec<_> = sound.map(|report| report.facts.timer.as_deref()).collect();
        let (Some(cell), [Some("graph")]) = (&self.device.companion, &timers[..]) else {
            return Ok(None);
        };
        let mut companion = self.build(&[&mut Task::new(cell)], &Map::new(), &Answers::new()?)?;
        let answer = Role::Ignore;
        companion.run(0, &Command::FirstCall { is_shared: false })?;
        companion.run(0, &Command::Check { answer })?;
        companion.run(0, &Command::WarmUp { timer: None })?;
        Ok(Some(companion))
    }
}
