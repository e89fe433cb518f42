//! Where a crawl is kept.

use std::path::PathBuf;
use std::process::ExitCode;

use polite_crawler::{Builder, Crawler};

use crate::failure::Usage;
use crate::terminal::say;

/// It has no `Display` or `Debug`, since a URL may hold a password.
pub(crate) enum State {
    Folder(PathBuf),
    Database(String),
}

impl State {
    pub(crate) fn of(given: PathBuf) -> anyhow::Result<Self> {
        let text = given.to_string_lossy();
        match text.trim().split_once("://") {
            None => Ok(Self::Folder(given)),
            Some((scheme, rest))
                if ["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()) =>
            {
                Ok(Self::Database(format!("postgres://{rest}")))
            }
            Some(_) => Err(Usage("the state is a folder or a postgres:// URL".into()).into()),
        }
    }

    /// Where it is, as that may be shown.
    pub(crate) fn place(&self) -> String {
        match self {
            Self::Folder(folder) => format!("{folder:?}"),
            Self::Database(_) => "the database".into(),
        }
    }

    pub(crate) async fn open(&self, builder: Builder) -> Result<Crawler, polite_crawler::Error> {
        match self {
            Self::Folder(folder) => builder.open(folder).await,
            Self::Database(url) => builder.connect(url).await,
        }
    }
}

pub(crate) async fn migrate(from: PathBuf, to: PathBuf) -> anyhow::Result<ExitCode> {
    let (State::Folder(folder), State::Database(url)) = (State::of(from)?, State::of(to)?) else {
        return Err(Usage("migrate takes a state folder, and then a postgres:// URL".into()).into());
    };
    polite_frontier::migrate(&folder, &url).await?;
    say(format_args!("copied {folder:?}; resume the crawl from the database, and no longer from the folder"));
    Ok(ExitCode::SUCCESS)
}
