//! Lines of JSON from a socket whose other end may stall, die or babble.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;

const LONGEST_LINE: usize = 16 << 20;

/// Returns when one of `fds` can be read, or after `patience`.
pub fn await_readable<'a>(fds: impl IntoIterator<Item = BorrowedFd<'a>>, patience: Duration) {
    let watch = |fd| PollFd::new(fd, PollFlags::POLLIN);
    let mut fds: Vec<_> = fds.into_iter().map(watch).collect();
    // A signal only ends the wait early.
    let _ = poll(
        &mut fds,
        PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX),
    );
}

pub struct Lines {
    pub socket: UnixStream,
    pending: Vec<u8>,
    is_open: bool,
}

impl Lines {
    /// Our end, and the other.
    pub fn pair() -> io::Result<(Self, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let ours = Self {
            socket,
            pending: Vec::new(),
            is_open: true,
        };
        Ok((ours, theirs))
    }

    /// None once the other end has closed.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.is_open.then(|| self.socket.as_fd())
    }

    /// The next whole line, if one has arrived.
    pub fn next<T: DeserializeOwned>(&mut self) -> Option<serde_json::Result<T>> {
        loop {
            let newline = self.pending.iter().position(|&byte| byte == b'\n');
            let overflow = (self.pending.len() > LONGEST_LINE).then_some(LONGEST_LINE);
            if let Some(end) = newline.or(overflow) {
                let parsed = serde_json::from_slice(&self.pending[..end]);
                self.pending.drain(..=end);
                return Some(parsed);
            }
            if !self.is_open {
                return None;
            }
            let mut block = [0; 1 << 16];
            match self.socket.read(&mut block) {
                Ok(count) if count > 0 => self.pending.extend(&block[..count]),
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return None;
                }
                _ => self.is_open = false,
            }
        }
    }
}
