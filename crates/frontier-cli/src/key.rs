//! `frontier key`.

use std::io::{self, Write};
use std::process::ExitCode;

use polite_frontier::SigningKey;

use crate::args::KeyCommand;
use crate::terminal::say;

pub(crate) fn run(command: KeyCommand) -> anyhow::Result<ExitCode> {
    match command {
        KeyCommand::New { file } => {
            let key = SigningKey::create(&file)?;
            say(format_args!(
                "made the key {} in {file:?}; `frontier key directory` prints what to publish",
                key.id()
            ));
        }
        KeyCommand::Directory { files } => {
            let keys = files.iter().map(SigningKey::open).collect::<Result<Vec<_>, _>>()?;
            writeln!(io::stdout(), "{}", SigningKey::directory(&keys))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
