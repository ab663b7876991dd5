//! A cell's stdout and stderr. The file keeps the head and the tail, however much is printed.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const KEPT_BYTES: usize = 256 << 10;

pub struct Log {
    pipe: Option<PipeReader>,
    path: Option<PathBuf>,
    file: Option<File>,
    tail: VecDeque<u8>,
    total_bytes: usize,
}

impl Log {
    /// The file is made when the first byte comes.
    pub fn open(path: Option<PathBuf>) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let log = Self {
            pipe: Some(reader),
            path,
            file: None,
            tail: VecDeque::new(),
            total_bytes: 0,
        };
        Ok((log, writer))
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    pub fn is_empty(&self) -> bool {
        self.total_bytes == 0
    }

    /// Takes what is waiting, up to a bound, so that a flood cannot hold up the supervisor.
    pub fn drain(&mut self) {
        for _ in 0..32 {
            let Some(pipe) = &mut self.pipe else { return };
            let mut fds = [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)];
            if poll(&mut fds, PollTimeout::ZERO) != Ok(1) {
                return;
            }
            let mut block = [0; 1 << 16];
            match pipe.read(&mut block) {
                Ok(0) | Err(_) => self.pipe = None,
                Ok(count) => self.take(&block[..count]),
            }
        }
    }

    /// The end of what was printed, which is where `abort()` and its like give their reason.
    pub fn last_words(&mut self) -> String {
        self.drain();
        let bytes = self.tail.make_contiguous();
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(600)..]);
        let lines: Vec<_> = text.lines().filter(|l| !l.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(3)..].join("\n")
    }

    fn take(&mut self, bytes: &[u8]) {
        let room = KEPT_BYTES.saturating_sub(self.total_bytes);
        self.write(&bytes[..room.min(bytes.len())]);
        self.total_bytes += bytes.len();
        self.tail.extend(bytes);
        self.tail
            .drain(..self.tail.len().saturating_sub(KEPT_BYTES));
    }

    /// A log that cannot be written costs no result. A full disk is the journal's to report.
    fn write(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if let Some(path) = self.path.take() {
            let _ = path.parent().map(fs::create_dir_all);
            self.file = OpenOptions::new().append(true).create(true).open(path).ok();
        }
        if let Some(file) = &mut self.file {
            let _ = file.write_all(bytes);
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.drain();
        let unwritten = self.total_bytes.saturating_sub(KEPT_BYTES);
        let tail = Vec::from(std::mem::take(&mut self.tail));
        if unwritten > tail.len() {
            let dropped = unwritten - tail.len();
            self.write(format!("\n[benchrun left out {dropped} bytes here]\n").as_bytes());
        }
        self.write(&tail[tail.len().saturating_sub(unwritten)..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_output_is_kept_whole_or_as_its_head_and_tail() {
        let mut rng = fastrand::Rng::with_seed(0);
        for size in [
            1,
            KEPT_BYTES,
            KEPT_BYTES + 1,
            2 * KEPT_BYTES,
            2 * KEPT_BYTES + 7,
        ] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("logs/cell.log");
            let printed: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
            let (mut log, _writer) = Log::open(Some(path.clone())).unwrap();
            printed
                .chunks(rng.usize(1..70_000))
                .for_each(|c| log.take(c));
            drop(log);
            let mut expected = printed;
            if size > 2 * KEPT_BYTES {
                let mark = "\n[benchrun left out 7 bytes here]\n".bytes();
                expected.splice(KEPT_BYTES..KEPT_BYTES + 7, mark);
            }
            assert!(fs::read(path).unwrap() == expected, "{size} bytes");
        }
    }
}
