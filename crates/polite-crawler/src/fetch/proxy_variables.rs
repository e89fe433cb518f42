//! Which proxy the environment names for a URL. The variables are read as curl reads them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::addresses::literal;
use super::proxy::Proxy;
use crate::error::Error;

/// What a variable says.
enum Setting {
    Usable(Proxy),
    /// With the variable's name. Its value is never shown, since it may hold a password.
    Malformed(&'static str),
}

#[derive(Default)]
pub(super) struct Proxies {
    http: Option<Setting>,
    https: Option<Setting>,
    no_proxy: String,
    /// `HTTP_PROXY` would have applied, were this no CGI program.
    ignores_upper_case: bool,
}

impl Proxies {
    pub(super) fn of_environment() -> Self {
        Self::of(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn of(variable: impl Fn(&str) -> Option<String>) -> Self {
        // One that is empty is as one that is not set.
        let given =
            |name| Some((name, variable(name)?.trim().to_owned())).filter(|(_, value)| !value.is_empty());
        let first_of = |names: &[&'static str]| names.iter().find_map(|&name| given(name));
        let setting = |names| {
            first_of(names)
                .map(|(name, value)| Proxy::parse(&value).map_or(Setting::Malformed(name), Setting::Usable))
        };
        // A CGI program gets `HTTP_PROXY` from a request's `Proxy` header, so any visitor could set it.
        let is_cgi = given("REQUEST_METHOD").is_some();
        let http = match is_cgi {
            true => setting(&["http_proxy", "all_proxy", "ALL_PROXY"]),
            false => setting(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]),
        };
        Self {
            ignores_upper_case: http.is_none() && given("HTTP_PROXY").is_some(),
            http,
            https: setting(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            no_proxy: first_of(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default(),
        }
    }

    /// Fails if a variable that applies names no proxy, since requests would then go direct.
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.no_proxy == "*" {
            return Ok(());
        }
        if self.ignores_upper_case {
            tracing::warn!(
                "HTTP_PROXY is ignored, since REQUEST_METHOD is set as in CGI; set http_proxy instead"
            );
        }
        match [&self.http, &self.https] {
            [Some(Setting::Malformed(name)), _] | [_, Some(Setting::Malformed(name))] => {
                Err(Error::InvalidInput(format!(
                    "{name} is not a proxy's URL; write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, \
                     with signs in the password escaped, or unset it"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn for_host(&self, host: &str, is_tls: bool) -> Option<&Proxy> {
        match if is_tls { &self.https } else { &self.http } {
            Some(Setting::Usable(proxy)) if !self.is_exempt(host) => Some(proxy),
            _ => None,
        }
    }

    fn is_exempt(&self, host: &str) -> bool {
        let mut entries = self.no_proxy.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
        self.no_proxy == "*"
            || match literal(host) {
                Some(address) => entries.any(|entry| covers_address(entry, address)),
                None => entries.any(|entry| covers_name(entry, host)),
            }
    }
}

fn covers_address(entry: &str, address: IpAddr) -> bool {
    entry.parse() == Ok(address) || entry.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
}

/// An entry covers its own name and all subdomains, whether or not it starts with a dot.
fn covers_name(entry: &str, host: &str) -> bool {
    let entry = entry.strip_suffix('.').unwrap_or(entry);
    let domain = entry.strip_prefix('.').unwrap_or(entry).to_ascii_lowercase();
    host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The port of the proxy for a host, under variables that are written as `name=value;name=value`.
    fn port(variables: &str, host: &str, is_tls: bool) -> Option<u16> {
        let value_of = |name: &str| {
            variables.split(';').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        Proxies::of(value_of).for_host(host, is_tls).map(Proxy::port)
    }

    #[test]
    fn lower_case_goes_first_and_an_empty_variable_counts_for_nothing() {
        for (variables, http, https) in [
            ("HTTP_PROXY=;http_proxy=p:1", Some(1), None),
            ("HTTP_PROXY=p:2;http_proxy=p:1;HTTPS_PROXY=p:4;https_proxy=p:3", Some(1), Some(3)),
            ("HTTP_PROXY=p:2;http_proxy=;HTTPS_PROXY=http://p:80/", Some(2), Some(80)),
            ("ALL_PROXY=p:6;all_proxy=p:5;https_proxy=p", Some(5), Some(1080)),
            ("REQUEST_METHOD=GET;HTTP_PROXY=p:2;HTTPS_PROXY=p:4", None, Some(4)),
            ("REQUEST_METHOD=GET;http_proxy=p:1;ALL_PROXY=p:6", Some(1), Some(6)),
        ] {
            assert_eq!(
                [false, true].map(|is_tls| port(variables, "a.test", is_tls)),
                [http, https],
                "{variables}"
            );
        }
    }

    #[test]
    fn no_proxy_covers_domains_and_networks() {
        for (list, host, is_direct) in [
            ("*", "127.0.0.1", true),
            ("*", "a.test", true),
            ("b.test, .A.test.", "www.a.test", true),
            ("b.test a.test", "a.test", true),
            ("127.0.0.0/8", "127.1.2.3", true),
            ("::1", "[::1]", true),
            ("a.test", "data.test", false),
            ("*.a.test", "www.a.test", false),
            ("b.test,*", "a.test", false),
            ("0.1", "127.0.0.1", false),
        ] {
            let variables = format!("http_proxy=p:1;NO_PROXY=*;no_proxy={list}");
            assert_eq!(port(&variables, host, false).is_none(), is_direct, "{list} {host}");
        }
    }
}
