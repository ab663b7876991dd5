//! The lines of JSON that pass between the runner and `benchrun.cell`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::record::{Check, Kernel, Phase, Status};
use crate::stats::{Flushes, device_spread, median};

/// A fork server greets with this, and `benchrun.cell.channel.PROTOCOL` equals it.
pub const VERSION: u32 = 1;

/// The steps of a cell, in order. Each ends with `Done`, `Failed` or `Uncapturable`.
#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Command<'a> {
    Build {
        spec: &'a Value,
        #[serde(rename = "impl")]
        name: &'a str,
        params: &'a Map<String, Value>,
        config: Option<&'a Value>,
        /// Why an earlier attempt could not use a CUDA graph.
        uncapturable: Option<&'a str>,
    },
    /// Before the build, on a GPU whose driver would not stop it.
    Allow {
        device_bytes: u64,
    },
    /// Under `--strict`, the only other step of a process that writes the expected answers.
    Answer {
        question: &'a str,
    },
    FirstCall {
        /// Other rows are using the device, so it may stop short, with `Facts::is_paused`.
        is_shared: bool,
    },
    /// To a cell that has paused, once it has the device to itself.
    GoOn,
    Check {
        answer: Role,
    },
    /// It comes again if the row needs another timer than the one that the cell chose.
    WarmUp {
        timer: Option<&'a str>,
    },
    Sample {
        /// The CPU core on which this round's cells begin.
        core: Option<usize>,
    },
    /// Under `--strict`: make calls for this long, and report it as `Facts::clock_s`.
    ReadClock {
        least_s: f64,
    },
    CheckAgain {
        answer: Role,
        /// Over all repeats so far. A script computes its own figure from it.
        median_s: Option<f64>,
    },
    /// Under `--explain`, these follow `Build` in a process that takes no samples.
    Explain {
        timer: Option<&'a str>,
        cache: Option<&'a str>,
        call_s: f64,
    },
    Count {
        metrics: &'a [String],
    },
}

/// What a cell does with the file that holds the baseline's output.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Write,
    Read,
    Ignore,
}

#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Message {
    Phase {
        name: Phase,
    },
    /// Some fields of [`Facts`].
    Facts {
        facts: Map<String, Value>,
    },
    Warning {
        text: String,
    },
    /// The digests of files that the cell has loaded.
    Sources {
        files: BTreeMap<String, String>,
    },
    /// Whether it stands in line for a compile lock.
    Waiting {
        on: bool,
    },
    Sample {
        seconds: f64,
    },
    Done,
    Failed {
        status: Status,
        message: String,
        stack: Option<String>,
    },
    Uncapturable {
        reason: String,
    },
}

/// What a cell has learnt about itself so far.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub wants_answer: Option<bool>,
    /// Only under `--strict`. Cells with the same one can share their expected answers.
    pub question: Option<String>,
    pub candidates: Vec<Value>,
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    pub units: Option<f64>,
    pub build_s: Option<f64>,
    pub first_call_s: Option<f64>,
    /// Its first call may be timing itself, as an autotuner's does.
    pub is_paused: bool,
    pub peak_rss_bytes: Option<u64>,
    pub rss_delta_bytes: Option<u64>,
    pub peak_device_bytes: Option<u64>,
    pub check: Option<Check>,
    pub timer: Option<String>,
    /// Whether its timer counts the host's time only because the call waits for the device.
    pub shows_host: bool,
    /// Whether it is for want of memory that it cannot be captured, or is timed in one place.
    pub lacks_room: bool,
    pub clock_s: f64,
    pub cache: Option<String>,
    pub inner: Option<u64>,
    /// Those of one call that its timer knows of. The host's clock knows of none.
    pub launches: u32,
    /// Whether the flushes that its timer subtracts all read one buffer.
    pub has_fixed_flush: bool,
    pub is_starved: bool,
    pub metrics: Map<String, Value>,
    pub compute_type: Option<String>,
    pub host_s: Option<f64>,
    pub energy_j: Option<f64>,
    pub synchronisations: Option<u64>,
    pub kernels: Option<Vec<Kernel>>,
    /// Why no cell on this device can have counters.
    pub no_counters: Option<String>,
}

impl Facts {
    pub fn device_spread(&self, samples_s: &[f64]) -> f64 {
        let call_s = median(samples_s) * self.units.unwrap_or(1.0);
        let flushes = match self.cache.as_deref() {
            Some("cold") if self.has_fixed_flush => Flushes::Fixed,
            Some("cold") => Flushes::Moving,
            _ => Flushes::None,
        };
        device_spread(call_s, self.launches, flushes)
    }
}

/// What a cell's parent says of it.
#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum KeeperMessage {
    Started {
        keeper: i32,
        cell: i32,
        scratch: PathBuf,
    },
    /// The cell is the process that started the sweep. It has no keeper, and is never signalled.
    InCaller,
    Ended {
        signal: Option<i32>,
        exit_code: Option<i32>,
    },
    /// The machine has no room for another cell.
    Trouble { message: String },
}
