//! What a `postgres://` URL says: the database, the crawl in it, and how far to trust its TLS.

use std::fmt;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::bad_url::bad_url;
use super::tls::{self, Check};
use crate::error::Result;

const LONGEST_NAME: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Target {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    crawl: String,
}

impl Target {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let form =
            "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?crawl=NAME, with any @ in a part as %40";
        let url = url.trim();
        if url.matches('@').count() > 1
            || !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme))
        {
            return Err(bad_url(form));
        }
        let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut crawl, mut mode, mut roots, mut others) =
            ("default".to_owned(), "prefer".to_owned(), None, Vec::new());
        for pair in query.split('&') {
            match url::form_urlencoded::parse(pair.as_bytes()).next() {
                Some((key, value)) if key == "crawl" => crawl = value.into(),
                Some((key, value)) if key == "sslmode" => mode = value.into(),
                Some((key, value)) if key == "sslrootcert" => roots = Some(value.into_owned()),
                Some(_) => others.push(pair),
                None => {}
            }
        }
        if !(1..=LONGEST_NAME).contains(&crawl.len())
            || !crawl.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        {
            return Err(bad_url(format_args!(
                "a crawl's name has 1 to {LONGEST_NAME} letters, digits, - or _"
            )));
        }
        let mut config: Config =
            format!("{credentials}{place}?{}", others.join("&")).parse().map_err(|_| bad_url(form))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(bad_url(format_args!("it names no host; {form}")));
        }
        let if_given_roots = if roots.is_some() { Check::Issuer } else { Check::Nothing };
        let (ssl_mode, check) = match mode.as_str() {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, if_given_roots),
            "require" => (SslMode::Require, if_given_roots),
            "verify-ca" => (SslMode::Require, Check::Issuer),
            "verify-full" => (SslMode::Require, Check::IssuerAndName),
            _ => {
                return Err(bad_url(
                    "sslmode is one of disable, allow, prefer, require, verify-ca and verify-full",
                ));
            }
        };
        config
            .ssl_mode(ssl_mode)
            .tcp_user_timeout(TIMEOUT)
            .keepalives_idle(TIMEOUT)
            .keepalives_interval(TIMEOUT);
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(TIMEOUT));
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config, tls: tls::connector(check, roots.as_deref())?, crawl })
    }

    /// Quoted for SQL, which the check of the name makes safe.
    pub(super) fn schema(&self) -> String {
        format!("\"frontier_{}\"", self.crawl)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, "crawl {:?} in database {database:?}", self.crawl)?;
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => {
                write!(f, " on {}:{}", host.escape_debug(), self.config.get_ports().first().unwrap_or(&5432))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn a_url_names_its_crawl_and_keeps_its_password() {
        let target = Target::parse(
            "postgres://ann:se?cret@db.example:6432/web?sslmode=require&crawl=news&connect_timeout=3",
        )
        .unwrap();
        assert_eq!(target.to_string(), r#"crawl "news" in database "web" on db.example:6432"#);
        assert_eq!(target.config.get_password(), Some(&b"se?cret"[..]));
        assert_eq!(target.config.get_ssl_mode(), SslMode::Require);
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in [
            "postgres://ann:se@cret@db/web",
            "postgres://ann:cret/web",
            "postgres://db/web?cret=1",
            "postgres://ann:cret@db/web?crawl=a%22b",
            "postgres://ann:cret@db/web?sslmode=cret",
            "postgres://ann:cret@/web",
            "mysql://ann:cret@db/web",
        ] {
            let error = Target::parse(url).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(!error.to_string().contains("cret"), "{error}");
        }
    }
}
