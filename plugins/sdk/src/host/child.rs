//! A child process that answers a line with a line, and that cannot outlive this one.
//!
//! Requests go to its standard input, and replies come from its descriptor 3. Its standard output is joined
//! to standard error, so printing does no harm.
//!
//! It lives in a process group of its own, which the terminal's Ctrl-C does not reach. The group's leader
//! is a guardian: a shell that waits for the end of a pipe and then kills the group. The kernel closes that
//! pipe however this process dies. Unlike Linux's parent-death signal, this also reaches the child's own
//! children, and does not fire when the thread that started the child ends.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::watch::signal_name;
use super::{Fault, RAISE_DEADLINE};

pub const REPLY_FD: RawFd = 3;

const GUARDIAN: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
const MAX_REPLY_BYTES: usize = 256 << 20;

/// How often a silent child is checked for life. Its own children may hold its pipe open after it has died.
const TICK: Duration = Duration::from_millis(50);

/// How long a child has to end by itself.
const GRACE: Duration = Duration::from_secs(1);

struct Guardian(process::Child);

impl Drop for Guardian {
    fn drop(&mut self) {
        // SAFETY: the guardian has not been waited for, so its id still names our group and no other.
        unsafe { libc::killpg(self.0.id() as libc::pid_t, libc::SIGKILL) };
        let _ = self.0.wait();
    }
}

pub struct Child {
    process: process::Child,
    requests: Option<PipeWriter>,
    replies: PipeReader,
    /// With this end open, a write to a dead child raises no SIGPIPE.
    _requests_reader: PipeReader,
    _guardian: Guardian,
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GUARDIAN]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guardian = shell.process_group(0).spawn().map(Guardian);
        let guardian = guardian.map_err(|error| io::Error::other(format!("/bin/sh is needed: {error}")))?;
        let ((requests_reader, requests), (replies, replies_writer)) = (io::pipe()?, io::pipe()?);
        command
            .stdin(requests_reader.try_clone()?)
            .stdout(io::stderr())
            .process_group(guardian.0.id() as i32);
        // SAFETY: the descriptors are open, and the closure calls only what is allowed after a fork.
        unsafe {
            succeeded(libc::fcntl(requests.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK))?;
            command.pre_exec(move || {
                // A terminal may stop a background group that writes to it.
                libc::signal(libc::SIGTTOU, libc::SIG_IGN);
                succeeded(libc::dup2(replies_writer.as_raw_fd(), REPLY_FD))?;
                succeeded(libc::fcntl(REPLY_FD, libc::F_SETFD, 0))
            });
        }
        let process = command.spawn()?;
        Ok(Self {
            process,
            requests: Some(requests),
            replies,
            _requests_reader: requests_reader,
            _guardian: guardian,
        })
    }

    /// Sends `request`, which ends in a newline, and waits for one line. After a fault the child is dead.
    pub fn exchange(&mut self, request: &[u8], deadline: Option<Duration>) -> Result<Vec<u8>, Fault> {
        self.converse(request, deadline).map_err(|error| {
            let _ = self.process.kill();
            Fault(error.to_string())
        })
    }

    fn converse(&mut self, mut request: &[u8], deadline: Option<Duration>) -> io::Result<Vec<u8>> {
        let fault = |message: String| Err(io::Error::other(message));
        let (mut reply, mut block, mut waited) = (Vec::new(), [0; 1 << 16], Duration::ZERO);
        loop {
            if let Some(deadline) = deadline.filter(|&deadline| waited >= deadline) {
                return fault(format!("it did not answer within {deadline:?}; {RAISE_DEADLINE}"));
            }
            let start = Instant::now();
            let [writable, readable] = self.poll(!request.is_empty())?;
            if let (true, Some(requests)) = (writable, &mut self.requests) {
                match requests.write(request) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    written => request = &request[written?..],
                }
            }
            if readable {
                let read = self.replies.read(&mut block)?;
                reply.extend(&block[..read]);
                if read == 0 {
                    return fault(
                        self.wait(GRACE)?.map_or("it closed file descriptor 3".into(), describe_end),
                    );
                } else if block[..read].contains(&b'\n') && request.is_empty() {
                    return Ok(reply);
                } else if block[..read].contains(&b'\n') {
                    return fault("it replied before it had read the request".into());
                } else if reply.len() > MAX_REPLY_BYTES {
                    return fault(format!("its reply is longer than {} MiB", MAX_REPLY_BYTES >> 20));
                }
            } else if !writable && let Some(status) = self.process.try_wait()? {
                // It may have replied between the poll and its end.
                if !self.poll(false)?[1] {
                    return fault(describe_end(status));
                }
            }
            // A much longer round means that this process was suspended, which is not the child's doing.
            waited += start.elapsed().min(2 * TICK);
        }
    }

    /// Waits for a tick at most. Says whether the child can be written to, and read from.
    fn poll(&self, writing: bool) -> io::Result<[bool; 2]> {
        let requests = self.requests.as_ref().filter(|_| writing).map_or(-1, AsRawFd::as_raw_fd);
        let mut ends = [(requests, libc::POLLOUT), (self.replies.as_raw_fd(), libc::POLLIN)]
            .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
        // SAFETY: the array has two entries, and `poll` skips a negative descriptor.
        match succeeded(unsafe { libc::poll(ends.as_mut_ptr(), 2, TICK.as_millis() as i32) }) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
            _ => Ok(ends.map(|end| end.revents != 0)),
        }
    }

    fn wait(&mut self, patience: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        while self.process.try_wait()?.is_none() && start.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.process.try_wait()
    }
}

impl Drop for Child {
    /// The end of its input tells the child to tidy up and leave. Then the guardian's group is killed.
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.wait(GRACE);
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn succeeded(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn describe_end(status: ExitStatus) -> String {
    match status.signal().and_then(signal_name) {
        Some(signal) => format!("it crashed with {signal}"),
        None => format!("it ended without a reply ({status})"),
    }
}
