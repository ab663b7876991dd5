//! What to run, as `benchrun.model.plan` holds it. Rows name jobs and servers by index.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::process::Overflow;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub(crate) devices: Vec<Device>,
    pub(crate) servers: Vec<Server>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) rows: Vec<Row>,
    pub(crate) tune: bool,
    pub(crate) explain: bool,
    /// How many rows may be on a device at once. None is as many as the cores allow.
    pub(crate) overlap: Option<usize>,
    /// ncu's metrics. If it is empty, the default ones.
    pub(crate) counters: Option<Vec<String>>,
}

impl Plan {
    pub fn from_json(text: &str) -> Result<Self> {
        Ok(serde_json::from_str(text)?)
    }
}

/// A device, which times one row at a time.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// As the user would write it: `cuda:1`.
    pub label: String,
    pub name: String,
    pub uuid: Option<String>,
    /// What makes this the only device that a cell sees.
    pub env: BTreeMap<String, String>,
    pub cache_bytes: f64,
    /// Whether the runner has a context on the card, which is then no stranger's.
    pub has_runner: bool,
    /// Why it takes only one cell at a time, if that is so.
    pub solitude: Option<String>,
    /// None if its driver refuses an allocation that does not fit.
    pub overflow: Option<Overflow>,
    /// Takes turns with a cell that has no other to take them with.
    pub companion: Option<Cell>,
    /// A cell that passes on any sound device.
    pub health: Option<Cell>,
    pub memory_ceiling: Option<Ceiling>,
    /// Each cell is named after the type that it computes in. The slowest comes first.
    pub compute_ceilings: Vec<Ceiling>,
    /// For a cell whose own type is unknown, or is not among those.
    pub usual_type: String,
}

/// A cell that runs as near to one of the device's limits as a library can.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ceiling {
    pub cell: Cell,
    /// No honest kernel beats that cell by more than this factor.
    pub headroom: f64,
}

/// An interpreter, and what is added to its environment.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// Empty for the process that started the sweep, as under `--row`.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// A workload with its settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub timeout_s: f64,
    pub memory_limit_bytes: Option<u64>,
    pub quick: bool,
    pub samples: Option<usize>,
    pub repeats: usize,
    /// For the cell alone to read.
    pub spec: Value,
}

/// Cells that take turns on one device. The first cell's job sets their sampling.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub suite: String,
    pub bench: String,
    pub params: Map<String, Value>,
    /// Whether the first cell is the baseline of the rest.
    pub has_baseline: bool,
    pub cells: Vec<Cell>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cell {
    #[serde(rename = "impl")]
    pub name: String,
    pub job: usize,
    pub server: usize,
    /// Forks the process for its expected answers, if `server` is the caller, which cannot.
    #[serde(default)]
    pub oracle_server: Option<usize>,
    pub config: Option<Value>,
    /// A baseline whose result already stands, and that only keeps the others company.
    pub is_partner: bool,
    /// Why an earlier process could not use a CUDA graph.
    pub uncapturable: Option<String>,
    /// Relative to the run's folder.
    pub log: Option<String>,
    /// The command that runs this cell alone, if one can.
    pub rerun: Option<String>,
    /// The command that runs both sides of an `ab` again. It finds the cell's config by itself.
    pub rerun_pair: Option<String>,
    /// These two are only copied into the cell's record.
    pub position: Option<u64>,
    pub fingerprint: Option<Map<String, Value>>,
}
