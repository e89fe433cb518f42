//! That a secret was given, and for whom. This is saved with a crawl, and the secret itself never is.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Part of the stored format: variants and fields keep their order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Secret {
    Header {
        name: String,
        recipient: Recipient,
    },
    CookieFile,
    /// The credentials in a seed of this origin.
    Login(String),
}

/// Part of the stored format: variants keep their order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Recipient {
    Origin(String),
    /// A host name, on any scheme and port.
    Host(String),
    All,
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header { name, recipient: Recipient::Origin(site) | Recipient::Host(site) } => {
                write!(f, "the --header {name} for {site}")
            }
            Self::Header { name, recipient: Recipient::All } => {
                write!(f, "the --header {name} for all hosts")
            }
            Self::CookieFile => f.write_str("a file of --cookies"),
            Self::Login(origin) => write!(f, "the user and password in the seed for {origin}"),
        }
    }
}
