//! Takes a batch through its phases.

use std::ops::Range;
use std::sync::Arc;

use super::answers::Answers;
use super::company::{Company, Hold};
use super::executor::{Execute, Executor, Rules, Task};
use super::timers;
use crate::error::Result;
use crate::process::{Ending, Report, Supervisor};
use crate::protocol::Command;
use crate::record::Clocks;
use crate::stats;

impl<'a> Executor<'a> {
    /// Builds the tasks, and has an oracle answer each question that is new to the row.
    fn prepare(
        &mut self,
        tasks: &[&mut Task],
        rules: Rules,
        answers: &mut Answers,
    ) -> Result<Supervisor<'a>> {
        let built = self.build(tasks, rules.params, answers)?;
        for report in built.reports().skip(usize::from(rules.has_baseline)) {
            answers.consider(report);
        }
        let mut crowded = Vec::new();
        for (index, (task, report)) in tasks.iter().zip(built.reports()).enumerate() {
            if let Some(question) = answers.take_question(report, rules.has_baseline && index == 0)
                && (self.must_ask_apart(task)
                    || self.ask(task, &question, rules, answers)?.is_crowded())
            {
                crowded.push((task, question));
            }
        }
        if crowded.is_empty() {
            return Ok(built);
        }
        built.finish();
        for (task, question) in crowded {
            self.ask(task, &question, rules, answers)?;
        }
        self.build(tasks, rules.params, answers)
    }

    /// Whether an oracle needs the device to itself. The caller, as a cell, cannot make way.
    fn must_ask_apart(&self, task: &Task) -> bool {
        (!self.is_shared() || self.device.overflow.is_some()) && task.cell.oracle_server.is_none()
    }

    /// If the oracle fails, a cell finds no answer and says so.
    fn ask(
        &mut self,
        task: &Task,
        question: &str,
        rules: Rules,
        answers: &Answers,
    ) -> Result<Report> {
        let mut oracle = Task {
            is_oracle: true,
            ..task.clone()
        };
        let mut supervisor = self.build(&[&mut oracle], rules.params, answers)?;
        supervisor.run(0, &Command::Answer { question })?;
        let mut reports = supervisor.finish();
        self.company.iter().try_for_each(|c| c.vet(&reports))?;
        Ok(reports.remove(0))
    }

    pub(super) fn try_batch(
        &mut self,
        tasks: &mut [&mut Task],
        rules: Rules,
        answers: &mut Answers,
        company: &Arc<Company>,
    ) -> Result<(Vec<Report>, Option<Clocks>)> {
        let mut hold = self.first_hold.take().unwrap_or_else(|| company.join());
        let mut supervisor = self.prepare(tasks, rules, answers)?;
        let all = 0..tasks.len();
        let is_baseline = |index| rules.has_baseline && index == 0;
        let is_shared = company.is_several();
        if rules.first_calls_overlap || is_shared {
            first_calls(&mut supervisor, all.clone(), &mut hold, is_shared)?;
        }
        // Alone, each cell gives its spare memory back in warming up, before the next one needs any.
        let step = if is_shared { tasks.len() } else { 1 };
        for group in all.clone().step_by(step).map(|first| first..first + step) {
            if !(rules.first_calls_overlap || is_shared) {
                first_calls(&mut supervisor, group.clone(), &mut hold, false)?;
            }
            for index in group.clone() {
                let answer = answers.role(is_baseline(index));
                supervisor.run(index, &Command::Check { answer })?;
                if is_baseline(index) && !supervisor.report(index).is_ok() {
                    answers.withdraw(0)?;
                }
            }
            hold.take_alone(&mut supervisor)?;
            for index in group {
                let timer = tasks[index].timer;
                supervisor.run(index, &Command::WarmUp { timer })?;
            }
        }
        company.vet(supervisor.reports())?;
        let must_restart = |(report, task): (&Report, &&mut Task)| {
            matches!(report.ending, Some(Ending::Uncapturable(_))) && task.uncapturable.is_none()
        };
        if supervisor.reports().zip(&*tasks).any(must_restart) {
            return Ok((supervisor.finish(), None));
        }
        if let Some(timer) = timers::common(supervisor.reports()) {
            for index in all.clone() {
                if timers::must_change(supervisor.report(index), timer) {
                    tasks[index].timer = Some(timer);
                    supervisor.run(index, &Command::WarmUp { timer: Some(timer) })?;
                }
            }
        }
        let mut clocks = self.take_turns(&mut supervisor, rules)?;
        if let (Some(card), Some(clocks)) = (&self.card, &mut clocks) {
            hold.count(supervisor.processes());
            clocks.other_processes = hold.strangers(card);
        }
        // The last checks of `--strict` read clocks.
        if is_shared && supervisor.reports().all(|r| r.facts.question.is_none()) {
            supervisor.suspend();
            hold.share();
        }
        for index in all {
            if supervisor.report(index).facts.question.is_some() {
                timers::confirm_clock(&mut supervisor, index)?;
            }
            let answer = answers.role(is_baseline(index));
            let own = &supervisor.report(index).samples_s;
            let samples = [&tasks[index].samples_s[..], own].concat();
            let median_s = (!samples.is_empty()).then(|| stats::median(&samples));
            supervisor.run(index, &Command::CheckAgain { answer, median_s })?;
            if is_baseline(index) && !supervisor.report(index).is_ok() {
                answers.withdraw(1)?;
            }
            supervisor.dismiss(index);
        }
        Ok((supervisor.finish(), clocks))
    }
}

/// Side by side. One that pauses is finished with the device to itself.
fn first_calls(
    supervisor: &mut Supervisor,
    group: Range<usize>,
    hold: &mut Hold,
    is_shared: bool,
) -> Result<()> {
    for index in group.clone() {
        supervisor.send(index, &Command::FirstCall { is_shared })?;
    }
    supervisor.settle(true)?;
    let is_paused = |&index: &usize| supervisor.report(index).facts.is_paused;
    let paused: Vec<_> = group.filter(is_paused).collect();
    if !paused.is_empty() {
        hold.take_alone(supervisor)?;
        for index in paused {
            supervisor.run(index, &Command::GoOn)?;
        }
        supervisor.suspend();
        hold.share();
    }
    Ok(())
}
