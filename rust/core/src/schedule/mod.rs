//! Decides what runs where and when.
//!
//! A [`Sweep`] has a `lane` for each device, and the lanes take rows from one `queue`. A row is
//! tuned, repeated and gathered into records. Each repeat is a `group` of attempts, which run in
//! one `bout` if they fit in memory together.

mod answers;
mod bout;
mod gather;
mod group;
mod lane;
mod queue;
mod rates;
mod sweep;
mod tune;

pub use sweep::Sweep;
