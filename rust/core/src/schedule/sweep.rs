//! A running sweep: a thread for each device, one queue, one journal.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use nvml_wrapper::Nvml;
use serde::Serialize;

use super::executor::Executor;
use super::queue::{Queue, Ticket};
use super::waves::{self, Width};
use super::worker::{Measured, Worker};
use crate::card::Card;
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::plan::{Device, Plan};
use crate::process::{Pool, Servers, memory_budget_bytes};
use crate::record::Record;
use crate::stop::Stop;

#[derive(Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
enum Event<'a> {
    Started {
        device: &'a str,
        row: usize,
    },
    /// These are on disk, if there is a journal.
    Finished {
        device: &'a str,
        row: usize,
        results: &'a [Record],
    },
    Retired {
        device: &'a str,
        reason: &'a str,
    },
    /// The last event. No cell is left, and the fork servers are back in their pool.
    Ended {
        error: Option<String>,
    },
}

pub struct Sweep {
    events: Mutex<Receiver<String>>,
    stop: Arc<Stop>,
}

impl Sweep {
    /// With no journal, nothing is written: no result, and no log.
    pub fn start(plan: Plan, journal: Option<Arc<Mutex<Journal>>>, pool: Arc<Pool>) -> Self {
        let (sender, events) = mpsc::channel();
        let stop = Arc::<Stop>::default();
        let folder = journal.as_ref().map(|j| lock(j).folder().to_owned());
        let shared = Shared {
            queue: Queue::new(plan.rows.len()),
            budget_bytes: memory_budget_bytes() / plan.devices.len().max(1) as u64,
            stop: Arc::clone(&stop),
            events: sender.clone(),
            plan,
            journal,
            folder,
            pool,
        };
        thread::spawn(move || {
            let error = shared.run().err().map(|error| error.to_string());
            drop(shared); // so that whoever hears of the end can let go of the journal's lock
            emit(&sender, &Event::Ended { error });
        });
        let events = Mutex::new(events);
        Self { events, stop }
    }

    /// The next event, as JSON, if one comes within `patience`.
    pub fn next_event(&self, patience: Duration) -> Option<String> {
        match lock(&self.events).recv_timeout(patience) {
            Ok(event) => Some(event),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                let error = Some("the scheduler has died, which is a bug in benchrun".into());
                serde_json::to_string(&Event::Ended { error }).ok()
            }
        }
    }

    /// Kills the running cells. `ended` follows.
    pub fn stop(&self) {
        self.stop.request();
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn emit(events: &Sender<String>, event: &Event) {
    if let Ok(json) = serde_json::to_string(event) {
        let _ = events.send(json);
    }
}

struct Shared {
    plan: Plan,
    queue: Queue,
    journal: Option<Arc<Mutex<Journal>>>,
    folder: Option<PathBuf>,
    pool: Arc<Pool>,
    budget_bytes: u64,
    stop: Arc<Stop>,
    events: Sender<String>,
}

/// Keeps the other workers from waiting for ever on the row of one that has panicked.
struct StopOnPanic<'a>(&'a Stop);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.request();
        }
    }
}

impl Shared {
    fn run(&self) -> Result<()> {
        let has_cards = self.plan.devices.iter().any(|device| device.uuid.is_some());
        let nvml = has_cards.then(Nvml::init).and_then(|nvml| nvml.ok());
        let errors = Mutex::new(Vec::new());
        thread::scope(|scope| {
            for device in &self.plan.devices {
                scope.spawn(|| {
                    let _guard = StopOnPanic(&self.stop);
                    match self.work(device, nvml.as_ref()) {
                        Ok(()) | Err(Error::Stopped) => {}
                        Err(lost @ Error::DeviceLost(_)) => lock(&errors).insert(0, lost),
                        Err(fatal) => {
                            self.stop.request();
                            lock(&errors).push(fatal);
                        }
                    }
                });
            }
        });
        match lock(&errors).pop() {
            Some(Error::DeviceLost(_)) if self.queue.is_finished() || self.stop.is_requested() => {
                Ok(())
            }
            error => error.map_or(Ok(()), Err),
        }
    }

    fn work(&self, device: &Device, nvml: Option<&Nvml>) -> Result<()> {
        let card = nvml.zip(device.uuid.as_deref());
        let card = card.and_then(|(nvml, uuid)| Card::find(nvml, uuid, device.has_runner));
        let executor = || Executor {
            plan: &self.plan,
            device,
            folder: self.folder.as_deref(),
            servers: Servers::new(&self.plan, device, &self.pool, &self.stop),
            card: card.as_ref(),
            imports: Default::default(),
            company: None,
            first_hold: None,
            budget_bytes: self.budget_bytes,
            stop: &self.stop,
        };
        let mut width = Width::new(&self.plan, device);
        let (mut workers, device) = (vec![Worker::new(executor(), &self.pool)], &device.label);
        while let Some(first) = self.queue.take(&self.stop)? {
            let tickets = self.wave(first, &width, &workers[0]);
            while workers.len() < tickets.len() {
                workers.push(Worker::new(executor(), &self.pool));
            }
            let mut tries = Vec::new();
            if let [Ticket { row, .. }, _, ..] = tickets[..] {
                emit(&self.events, &Event::Started { device, row });
                let rows: Vec<_> = tickets.iter().map(|t| &self.plan.rows[t.row]).collect();
                tries = waves::measure(&mut workers, &rows, card.as_ref());
            }
            let ran_short = tries.iter().any(Result::is_err);
            let (mut tries, mut fault) = (tries.into_iter(), None);
            for ticket in tickets {
                let tried = tries.next();
                if fault.is_some() && !matches!(tried, Some(Ok(_))) {
                    self.queue.give_back(ticket);
                } else {
                    let found = self.serve(ticket, tried, &mut workers[0], device)?;
                    fault = fault.or(found);
                }
            }
            if let Some(reason) = fault {
                let event = Event::Retired {
                    device,
                    reason: &reason,
                };
                emit(&self.events, &event);
                return Err(Error::DeviceLost(reason));
            }
            width.learn(ran_short);
        }
        Ok(())
    }

    /// A row that is suspected of killing a device has no company. Nor has one that `worker` knows
    /// it cannot import, since each other worker would wait for that again.
    fn wave(&self, first: Ticket, width: &Width, worker: &Worker) -> Vec<Ticket> {
        let may_import = |row: usize| worker.may_import(&self.plan.rows[row]);
        let is_open = first.lost.is_none() && may_import(first.row);
        let size = |row: usize| self.plan.rows[row].cells.len();
        let (mut rows, mut cells) = (1, size(first.row));
        let more = self.queue.take_more(self.plan.devices.len(), |row| {
            (rows, cells) = (rows + 1, cells + size(row));
            is_open && width.fits(rows, cells) && may_import(row)
        });
        [first].into_iter().chain(more).collect()
    }

    /// Finishes the row or gives it back. Returns what is wrong with the device, if anything.
    ///
    /// A row's second device is tried before the row, since a failing driver takes all cards at
    /// once. If that one is sound before and dead after, the row is the cause, and is recorded.
    fn serve<'a>(
        &'a self,
        ticket: Ticket,
        in_wave: Option<Result<Measured<'a>>>,
        worker: &mut Worker<'a>,
        device: &str,
    ) -> Result<Option<String>> {
        if let Some(lost) = &ticket.lost
            && let Some(fault) = worker.diagnose(lost)?
        {
            self.queue.give_back(ticket);
            return Ok(Some(fault));
        }
        let row = ticket.row;
        emit(&self.events, &Event::Started { device, row });
        let (measured, suspects) = match in_wave {
            Some(Ok(measured)) => (measured, Vec::new()),
            Some(Err(Error::Crowded(suspects))) => {
                (worker.measure(&self.plan.rows[row])?, suspects)
            }
            _ => (worker.measure(&self.plan.rows[row])?, Vec::new()),
        };
        let mut records = worker.conclude(&self.plan.rows[row], measured)?;
        waves::note_second_try(&mut records, &suspects);
        if records.iter().any(|record| record.failure.is_some()) {
            self.stop.check()?; // whoever stopped us may have caused it, by signalling the cell too
        }
        let fault = worker.diagnose(&records)?;
        if fault.is_some() && ticket.lost.is_none() {
            let lost = Some(records);
            self.queue.give_back(Ticket { row, lost });
        } else {
            if let Some(journal) = &self.journal {
                lock(journal).append(&mut records)?;
            }
            self.queue.finish();
            let results = &records;
            emit(
                &self.events,
                &Event::Finished {
                    device,
                    row,
                    results,
                },
            );
        }
        Ok(fault)
    }
}
