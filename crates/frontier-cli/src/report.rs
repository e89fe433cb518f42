//! `frontier report`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use polite_crawler::Conduct;

use crate::args::Report;
use crate::failure::Usage;
use crate::terminal::say;

pub(crate) fn run(args: &Report) -> anyhow::Result<ExitCode> {
    let output = args.output.as_ref().filter(|path| path.as_os_str() != "-");
    if let Some(output) = output.and_then(|path| path.canonicalize().ok()) {
        let is_a_log = args.logs.iter().any(|log| log.canonicalize().is_ok_and(|log| log == output));
        anyhow::ensure!(
            !is_a_log,
            Usage("the page would overwrite one of the logs; choose another --output".into())
        );
    }
    let conduct = Conduct::read(&args.logs, args.host.as_deref()).context("no report can be made")?;
    match output {
        Some(path) => {
            std::fs::write(path, conduct.html()).with_context(|| format!("{path:?} cannot be written"))?
        }
        None => io::stdout().write_all(conduct.html().as_bytes())?,
    }
    if conduct.unreadable_lines() > 0 {
        say(format_args!(
            "lines that were left out, since they are no requests: {}",
            conduct.unreadable_lines()
        ));
    }
    match conduct.breaches() {
        0 => say(format_args!("{} requests, each after its host's delay", conduct.requests())),
        breaches => say(format_args!("{} requests, {breaches} of them too soon", conduct.requests())),
    }
    Ok(ExitCode::SUCCESS)
}
