//! Reading a `postgres://` URL into parameters, as libpq does.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::bad_url::bad_url;
use crate::error::Result;

pub(super) const FORM: &str =
    "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?crawl=NAME, with any @ in the password as %40";
const SUPPORTED: [&str; 21] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "crawl",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslmode",
    "sslnegotiation",
    "sslrootcert",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];
/// These stand in for a parameter that the URL does not have.
const VARIABLES: [(&str, &str); 3] =
    [("password", "PGPASSWORD"), ("sslmode", "PGSSLMODE"), ("sslrootcert", "PGSSLROOTCERT")];
/// These make a connection that has died show within seconds. They hold unless the URL has its own.
const DEFAULTS: [(&str, &str); 4] = [
    ("connect_timeout", "10"),
    ("keepalives_idle", "10"),
    ("keepalives_interval", "10"),
    ("tcp_user_timeout", "10000"),
];

/// By name.
pub(super) struct Parameters(BTreeMap<&'static str, String>);

/// A host, and its port or nothing.
fn split_port(place: &str) -> (&str, &str) {
    let (host, port) = place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));
    (host.trim_start_matches('[').trim_end_matches(']'), port)
}

/// The credentials end at the first `@`, unless that is in a parameter. A password may have a `/` or a `?` too.
fn split_credentials(url: &str) -> (&str, &str) {
    let is_in_a_parameter = |before: &str| {
        let mut ports =
            before.split(['/', '?']).next().unwrap_or_default().split(',').map(|place| split_port(place).1);
        before.split_once('?').is_some_and(|(_, query)| query.contains('='))
            && ports.all(|port| port.bytes().all(|it| it.is_ascii_digit()))
    };
    url.split_once('@').filter(|(before, _)| !is_in_a_parameter(before)).unwrap_or(("", url))
}

impl Parameters {
    /// `variable` gives the value of an environment variable.
    pub(super) fn of(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let url = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme));
        let (credentials, rest) = split_credentials(url.ok_or_else(|| bad_url(FORM))?);
        let ((user, password), (place, query)) = (
            credentials.split_once(':').unwrap_or((credentials, "")),
            rest.split_once('?').unwrap_or((rest, "")),
        );
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        if place.contains('@') {
            return Err(bad_url(FORM));
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
        let given = VARIABLES.into_iter().filter_map(|(name, source)| Some((name, variable(source)?)));
        let mut parameters =
            Self(DEFAULTS.into_iter().map(|(name, value)| (name, value.to_owned())).collect());
        parameters.0.extend(given.filter(|(_, value)| !value.is_empty()));
        for (name, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ] {
            parameters.set(name, value)?;
        }
        query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .try_for_each(|pair| parameters.take_pair(pair, query.contains("password=")))?;
        Ok(parameters)
    }

    /// If the query has a password, a name that is not known may be the rest of it, and is not shown.
    fn take_pair(&mut self, pair: &str, has_a_password: bool) -> Result<()> {
        let (name, value) =
            pair.split_once('=').ok_or_else(|| bad_url("a parameter has no = and no value"))?;
        if (name, value) == ("ssl", "true") {
            return self.set("sslmode", "require");
        }
        let Some(name) = SUPPORTED.into_iter().find(|&supported| supported == name) else {
            let which =
                if has_a_password { "a parameter".to_owned() } else { format!("the parameter {name:.40?}") };
            return Err(bad_url(format_args!(
                "{which} is not supported; these are: {}",
                SUPPORTED.join(", ")
            )));
        };
        self.set(name, value)
    }

    fn set(&mut self, name: &'static str, escaped: &str) -> Result<()> {
        let value = percent_decode_str(escaped)
            .decode_utf8()
            .map_err(|_| bad_url(format_args!("its {name} is not UTF-8")))?;
        if !value.is_empty() || name == "crawl" {
            self.0.insert(name, value.into_owned());
        }
        Ok(())
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Those that have not been taken, as the database's client reads them.
    pub(super) fn into_config(self) -> Result<tokio_postgres::Config> {
        let setting = |(name, value): (&&str, &String)| {
            format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
        };
        if let Some((name, _)) =
            self.0.iter().find(|&pair| setting(pair).parse::<tokio_postgres::Config>().is_err())
        {
            return Err(bad_url(format_args!("its {name} has a value that cannot be used; {FORM}")));
        }
        self.0.iter().map(setting).collect::<String>().parse().map_err(|_| bad_url(FORM))
    }
}
