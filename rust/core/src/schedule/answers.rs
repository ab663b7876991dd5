//! The baseline's outputs, kept for cells that have no reference.

use std::fs::File;
use std::io;

use crate::process::Report;
use crate::protocol::Role;

/// One file for each of the two checks. They have no names, so nothing can be left behind.
pub struct Answers {
    pub files: [File; 2],
    is_wanted: bool,
}

impl Answers {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            files: [tempfile::tempfile()?, tempfile::tempfile()?],
            is_wanted: false,
        })
    }

    /// Notes what a cell other than the baseline said when it was built.
    pub fn consider(&mut self, report: &Report) {
        self.is_wanted |= report.facts.wants_answer.unwrap_or(report.is_crowded());
    }

    pub fn role(&self, is_baseline: bool) -> Role {
        match (is_baseline, self.is_wanted) {
            (false, _) => Role::Read,
            (true, true) => Role::Write,
            (true, false) => Role::Ignore,
        }
    }

    /// A baseline that failed a check vouches for nothing. A reader takes an empty file as absent.
    pub fn withdraw(&self, check: usize) -> io::Result<()> {
        self.files[check].set_len(0)
    }
}
