//! `frontier report`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use polite_crawler::{Conduct, ConductFilter};

use crate::args::Report;
use crate::failure::Usage;
use crate::terminal::say;

/// The exit status of `--fail-on-breach`.
const BREACHED: u8 = 3;

pub(crate) fn run(args: &Report) -> anyhow::Result<ExitCode> {
    let output = args.output.as_ref().filter(|path| path.as_os_str() != "-");
    if let Some(output) = output.and_then(|path| path.canonicalize().ok()) {
        let is_a_log = args.logs.iter().any(|log| log.canonicalize().is_ok_and(|log| log == output));
        anyhow::ensure!(
            !is_a_log,
            Usage("the page would overwrite one of the logs; choose another --output".into())
        );
    }
    let mut filter = args.host.as_deref().into_iter().fold(ConductFilter::default(), ConductFilter::host);
    filter = args.since.into_iter().fold(filter, ConductFilter::since);
    filter = args.until.into_iter().fold(filter, ConductFilter::until);
    let conduct = match Conduct::read_some(&args.logs, &filter) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            return Err(Usage(error.to_string()).into());
        }
        read => read.context("no report can be made")?,
    };
    match output {
        Some(path) => {
            std::fs::write(path, conduct.html()).with_context(|| format!("{path:?} cannot be written"))?
        }
        // A reader that has left must not hide a breach.
        None => match io::stdout().write_all(conduct.html().as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written?,
        },
    }
    if conduct.unreadable_lines() > 0 {
        say(format_args!(
            "lines that were left out, since they are no requests: {}",
            conduct.unreadable_lines()
        ));
    }
    match conduct.breaches() {
        _ if conduct.requests() == 0 => say("no request was logged"),
        0 => say(format_args!("{} requests, each after its host's delay", conduct.requests())),
        breaches => say(format_args!("{} requests, {breaches} of them too soon", conduct.requests())),
    }
    Ok(if args.fail_on_breach && conduct.breaches() > 0 {
        ExitCode::from(BREACHED)
    } else {
        ExitCode::SUCCESS
    })
}
