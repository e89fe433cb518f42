//! Where a crawl is kept.

use std::path::PathBuf;

use polite_crawler::{Builder, Crawler};

use crate::failure::Usage;

/// It has no `Display` or `Debug`, since a URL may hold a password.
pub enum State {
    Folder(PathBuf),
    Database(String),
}

impl State {
    pub fn of(given: PathBuf) -> anyhow::Result<Self> {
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
    pub fn place(&self) -> String {
        match self {
            Self::Folder(folder) => format!("{folder:?}"),
            Self::Database(_) => "the database".into(),
        }
    }

    pub async fn open(&self, builder: Builder) -> Result<Crawler, polite_crawler::Error> {
        match self {
            Self::Folder(folder) => builder.open(folder).await,
            Self::Database(url) => builder.connect(url).await,
        }
    }
}
