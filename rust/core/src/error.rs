//! The runner's own trouble. A cell's failure is a value: see [`crate::record::Failure`].

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another benchrun is writing to {0}; wait for it, or choose another --out")]
    Busy(PathBuf),
    #[error("cannot write {path}: {source}")]
    Journal { path: PathBuf, source: io::Error },
    #[error("cannot start a cell: {0}")]
    Spawn(#[from] io::Error),
    #[error("the plan is malformed: {0}")]
    Plan(#[from] serde_json::Error),
    #[error("{0}")]
    DeviceLost(String),
    /// With those of its failures that may be its own fault.
    #[error("a row ran short beside other rows")]
    Crowded(Vec<crate::record::Failure>),
    #[error("the sweep was stopped")]
    Stopped,
}

pub type Result<T> = std::result::Result<T, Error>;
