//! The purposes, the blocklist and the settings of sites: as they are given, over those that are saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use robots_policy::Purpose;

use crate::driver::blocking;
use crate::error::{Error, ErrorKind, Result};
use crate::format::current::{SiteTerms, Terms};
use crate::scheduler::host::settings::HostSettings;
use crate::url::site::site_name;

/// `None` leaves one as it was saved.
#[derive(Clone, Default)]
pub(super) struct GivenTerms {
    pub(super) purposes: Option<Vec<Purpose>>,
    pub(super) blocklist: Option<Option<PathBuf>>,
    pub(super) sites: Vec<(String, SiteTerms)>,
}

impl GivenTerms {
    pub(super) fn over(&self, saved: &Terms) -> Result<Terms> {
        let mut terms = Terms { sites: Default::default(), ..saved.clone() };
        if let Some(given) = &self.purposes {
            terms.purposes = Purpose::ALL.into_iter().filter(|purpose| given.contains(purpose)).collect();
        }
        if let Some(given) = &self.blocklist {
            terms.blocklist = given.as_deref().map(lasting_path).transpose()?;
            terms.has_blocked |= given.is_some();
        }
        for (name, given) in &self.sites {
            let site = terms.sites.entry(site_name(name)?).or_default();
            *site = SiteTerms {
                delay: given.delay.or(site.delay),
                max_pages: given.max_pages.or(site.max_pages),
            };
        }
        Ok(terms)
    }
}

/// The list is read again at each edit and in each run, which a pipe cannot be.
fn lasting_path(given: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(given).ok().filter(|path| path.is_file() && path.to_str().is_some());
    path.ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            format_args!("the blocklist {given:?} is not a file, or its name is not UTF-8"),
        )
    })
}

/// Returns the stamp that the file had. A console fetches nothing, and so goes on with what can be read.
pub(super) async fn load_blocklist(settings: &mut HostSettings) -> Result<blocking::Stamp> {
    settings.exclusions.blocklist = settings.terms.has_blocked.then(Arc::default);
    let Some(path) = settings.terms.blocklist.clone() else { return Ok(None) };
    let stamp = blocking::stamp(&path);
    let (list, outcome) = blocking::read(path).await;
    match outcome {
        Err(error) if settings.is_console => tracing::warn!("{error}"),
        outcome => outcome?,
    }
    settings.exclusions.blocklist = Some(Arc::new(list));
    Ok(stamp)
}
