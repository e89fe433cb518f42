//! Sites: a host name with all its subdomains.

use super::address::host_name;
use crate::error::{Error, ErrorKind, Result};

/// A host name and then each domain above it, which is the order in which the settings of sites apply to it.
///
/// ```
/// let sites: Vec<_> = polite_frontier::sites_of("www.example.com").collect();
/// assert_eq!(sites, ["www.example.com", "example.com", "com"]);
/// ```
pub fn sites_of(host: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(host.trim_end_matches('.')), |name| Some(name.split_once('.')?.1))
}

/// The normal form of a site's name, as URLs have it. It fails for a name with a scheme, a port, a path or a wildcard.
pub fn site_name(given: &str) -> Result<String> {
    let is_bare = !given.contains(['/', '*', '@']) && (!given.contains(':') || given.trim().ends_with(']'));
    if !is_bare {
        let why = format_args!("{given:?} is no site; write a bare host name, which covers its subdomains");
        return Err(Error::new(ErrorKind::InvalidInput, why));
    }
    host_name(given)
}
