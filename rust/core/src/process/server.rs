//! One fork server: an interpreter that has imported torch, and forks a cell on request.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use super::lines::{Lines, await_readable};
use crate::error::Result;
use crate::stop::{Stop, TICK};
use crate::{plan, protocol};

/// Importing torch from a cold network disk can take minutes.
const START_PATIENCE: Duration = Duration::from_secs(600);
const EXIT_PATIENCE: Duration = Duration::from_millis(300);

/// The last 64 KiB of a file that another process writes.
pub fn written_text(file: &File) -> String {
    let length = file.metadata().map_or(0, |m| m.len());
    let mut bytes = vec![0; length.min(1 << 16) as usize];
    let start = length - bytes.len() as u64;
    let _ = file.read_exact_at(&mut bytes, start);
    String::from_utf8_lossy(&bytes).into_owned()
}

pub struct ForkServer {
    child: Child,
    requests: Lines,
    output: File,
    is_ready: bool,
}

impl ForkServer {
    /// The server dies with the thread that calls this.
    pub fn spawn(spec: &plan::Server, device_env: &BTreeMap<String, String>) -> io::Result<Self> {
        let (requests, theirs) = Lines::pair()?;
        let output = tempfile::tempfile()?;
        let child = Command::new(&spec.command[0])
            .args(&spec.command[1..])
            .envs(&spec.env)
            .envs(device_env)
            .stdin(OwnedFd::from(theirs))
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0) // Ctrl-C is for the runner alone
            .spawn()
            .map_err(|e| io::Error::new(e.kind(), format!("{}: {e}", spec.command[0])))?;
        Ok(Self {
            child,
            requests,
            output,
            is_ready: false,
        })
    }

    /// Waits for the greeting. The inner error is what the server printed instead.
    pub fn await_ready(&mut self, stop: &Stop) -> Result<std::result::Result<(), String>> {
        let start = Instant::now();
        while !self.is_ready {
            stop.check()?;
            match self.requests.next::<u32>() {
                Some(Ok(protocol::VERSION)) => self.is_ready = true,
                Some(_) => return Ok(Err("it speaks another version of the protocol".into())),
                None if self.requests.fd().is_none() || start.elapsed() > START_PATIENCE => {
                    return Ok(Err(written_text(&self.output)));
                }
                None => await_readable(self.requests.fd(), TICK),
            }
        }
        Ok(Ok(()))
    }

    /// Asks for a cell that holds `fds`. It fails if the server has died.
    pub fn fork(&self, fds: &[BorrowedFd]) -> nix::Result<()> {
        let raw: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
        sendmsg::<()>(
            self.requests.socket.as_raw_fd(),
            &[IoSlice::new(b"f")],
            &[ControlMessage::ScmRights(&raw)],
            MsgFlags::MSG_NOSIGNAL,
            None,
        )
        .map(drop)
    }

    /// Lets the server reap its children and leave.
    pub fn dismiss(&self) {
        let _ = self.requests.socket.shutdown(std::net::Shutdown::Write);
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        self.dismiss();
        if self.is_ready {
            await_readable(self.requests.fd(), EXIT_PATIENCE);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
