//! The settings of a scope.

use serde::{Deserialize, Serialize};

use super::patterns::Patterns;
use crate::error::{Error, Result};

/// How far from its seeds a crawl may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scope {
    /// The seeds' host names and their `www.` twins, on any scheme and port.
    #[default]
    Host,
    /// The seeds' registrable domains, with every subdomain.
    Domain,
    /// As `Host`, but only under a seed's path up to its last `/`.
    Prefix,
    /// Anywhere.
    Any,
}

/// The saved settings. `None` leaves one as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub(crate) scope: Option<Scope>,
    pub(crate) include: Option<Vec<String>>,
    pub(crate) exclude: Option<Vec<String>>,
    pub(crate) max_depth: Option<u32>,
    pub(crate) sitemaps: Option<bool>,
}

impl Bounds {
    pub(crate) fn over(self, older: &Self) -> Self {
        Self {
            scope: self.scope.or(older.scope),
            include: self.include.or_else(|| older.include.clone()),
            exclude: self.exclude.or_else(|| older.exclude.clone()),
            max_depth: self.max_depth.or(older.max_depth),
            sitemaps: self.sitemaps.or(older.sitemaps),
        }
    }

    pub(crate) fn reads_sitemaps(&self) -> bool {
        self.sitemaps != Some(false) && self.max_depth != Some(0)
    }

    /// Those to include, and those to exclude.
    pub(crate) fn patterns(&self) -> Result<[Patterns; 2]> {
        let compile = |patterns: &Option<Vec<String>>| Patterns::new(patterns.as_deref().unwrap_or_default());
        Ok([compile(&self.include)?, compile(&self.exclude)?])
    }
}

/// The saved settings of how links are read. `None` leaves one as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinkOptions {
    pub(crate) requisites: Option<bool>,
    pub(crate) ignore_nofollow: Option<bool>,
    pub(crate) strip: Option<Vec<String>>,
}

impl LinkOptions {
    pub(crate) fn over(self, older: &Self) -> Self {
        Self {
            requisites: self.requisites.or(older.requisites),
            ignore_nofollow: self.ignore_nofollow.or(older.ignore_nofollow),
            strip: self.strip.or_else(|| older.strip.clone()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self
            .strip
            .iter()
            .flatten()
            .find(|name| name.is_empty() || name.contains(['=', '&', ';', '?', ' ']))
        {
            Some(name) => Err(Error::InvalidInput(format!("{name:?} is not the name of one parameter"))),
            None => Ok(()),
        }
    }
}
