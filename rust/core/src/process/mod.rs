//! Supervision: starts cells, hears them, and ends them, relying on none of them to cooperate.

mod cell;
mod gauge;
mod keeper;
mod lines;
mod log;
mod machine;
mod pool;
mod report;
mod server;
mod servers;
mod supervisor;
mod tree;

pub use cell::Limits;
pub use gauge::{Gauge, Overflow};
pub use machine::memory_budget_bytes;
pub use pool::{MOST_IDLE, Pool};
pub use report::{Ending, Report};
pub use servers::Servers;
pub use supervisor::Supervisor;
