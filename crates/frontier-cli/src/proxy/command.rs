//! Running a command behind the proxy.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use futures::StreamExt;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::say;

const PASSED_ON: [Signal; 6] =
    [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

/// A terminal sends its keys' signals to the command too, and many programs take a second one as "stop at once".
fn comes_from_the_terminal(signal: Signal) -> bool {
    let is_in_the_foreground =
        || File::open("/dev/tty").is_ok_and(|tty| rustix::termios::tcgetpgrp(tty) == Ok(getpgrp()));
    [Signal::INT, Signal::QUIT].contains(&signal) && is_in_the_foreground()
}

/// Returns its status as a shell gives it.
pub(super) async fn run(
    program: &OsStr,
    arguments: &[OsString],
    variables: Vec<(&str, OsString)>,
) -> anyhow::Result<ExitCode> {
    let mut signals = futures::stream::SelectAll::new();
    for kind in PASSED_ON {
        let mut listener = signal(SignalKind::from_raw(kind.as_raw()))?;
        signals.push(futures::stream::poll_fn(move |cx| listener.poll_recv(cx).map(|it| it.map(|()| kind))));
    }
    let mut child = match tokio::process::Command::new(program).args(arguments).envs(variables).spawn() {
        Ok(child) => child,
        Err(cause) => {
            say(format_args!("error: {program:?} cannot be run: {cause}"));
            return Ok(ExitCode::from(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    loop {
        let signal = tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8));
            }
            Some(signal) = signals.next() => signal,
        };
        if let Some(pid) =
            child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !comes_from_the_terminal(signal))
        {
            let _ = kill_process(pid, signal);
        }
    }
}
