//! Supervision: starts cells, hears them, and ends them, relying on none of them to cooperate.

mod cell;
mod crew;
mod keeper;
mod lines;
mod log;
mod machine;
mod report;
mod server;
mod servers;
mod tree;

pub use cell::Limits;
pub use crew::Crew;
pub use machine::memory_budget_bytes;
pub use report::{Ending, Report};
pub use servers::Servers;
