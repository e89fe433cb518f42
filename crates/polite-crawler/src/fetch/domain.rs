//! Which site a host belongs to.

use url::Host;

/// The registrable domain, or the whole of an address or of a name that has none.
pub(crate) fn domain(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    let is_address = host.ends_with(|last: char| last.is_ascii_digit() || last == ']')
        && !matches!(Host::parse(host), Ok(Host::Domain(_)));
    psl::domain_str(host).filter(|_| !is_address).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_its_own_domain() {
        assert_eq!(["10.0.1.1", "www.example.co.uk."].map(domain), ["10.0.1.1", "example.co.uk"]);
    }
}
