//! Where a crawl is kept.

use std::path::PathBuf;

use polite_crawler::{Builder, Crawler};
use polite_frontier::{ErrorKind, SavedCrawl};

use crate::failure::Usage;

const NOT_A_URL: &str = "the state looks like a database's settings; write them as \
                         postgres://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD, or start a folder's name with ./";
/// The keys of a connection string, in libpq's form and in that of other drivers.
const KEYS: [&str; 12] = [
    "host", "hostaddr", "server", "service", "port", "dbname", "database", "user", "username", "password",
    "pwd", "sslmode",
];

/// Whether it is a connection string or a mistyped URL. As a folder's name it would show its password to all.
fn is_meant_for_a_database(text: &str) -> bool {
    let text = text.trim().to_ascii_lowercase();
    let first_segment = text.split('/').next().unwrap_or_default();
    let before_each_sign = text.rsplit('=').skip(1);
    let mut keys =
        before_each_sign.filter_map(|before| before.trim_end().rsplit([' ', '\t', '\n', ';']).next());
    !text.starts_with(['/', '.'])
        && (keys.any(|key| KEYS.contains(&key))
            || ["postgres:", "postgresql:"].iter().any(|scheme| text.starts_with(scheme))
            || first_segment.split_once('@').is_some_and(|(credentials, _)| credentials.contains(':')))
}

/// It has no `Display` or `Debug`, since a URL may hold a password.
pub enum State {
    Folder(PathBuf),
    Database(String),
}

impl State {
    pub fn of(given: PathBuf) -> anyhow::Result<Self> {
        let text = given.to_string_lossy();
        match text.trim().split_once("://") {
            None if is_meant_for_a_database(&text) => Err(Usage(NOT_A_URL.into()).into()),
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

    /// Opens its crawl without starting it. `None` if there is none yet.
    pub async fn saved(&self) -> Result<Option<SavedCrawl>, polite_frontier::Error> {
        let opened = match self {
            Self::Folder(folder) => SavedCrawl::open(folder).await,
            Self::Database(url) => SavedCrawl::connect(url).await,
        };
        match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub async fn open(&self, builder: Builder) -> Result<Crawler, polite_crawler::Error> {
        match self {
            Self::Folder(folder) => builder.open(folder).await,
            Self::Database(url) => builder.connect(url).await,
        }
    }
}
