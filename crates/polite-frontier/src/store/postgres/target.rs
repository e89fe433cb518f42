//! What a `postgres://` URL says: the database, the crawl in it, and how far to trust its TLS.

use std::fmt;
use std::path::PathBuf;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::bad_url::bad_url;
use super::parameters::{FORM, Parameters};
use super::tls::{self, Check, Roots};
use crate::error::Result;

const LONGEST_NAME: usize = 50;

pub(super) struct Target {
    pub(super) config: Config,
    /// What to try if the server refuses that, or its TLS fails.
    pub(super) fallback: Option<Config>,
    pub(super) tls: MakeRustlsConnect,
    crawl: String,
}

/// The way to connect, the way to fall back on, and what to check of a certificate. `home` is the user's folder.
fn security(
    mode: Option<&str>,
    root_file: Option<&str>,
    home: Option<String>,
) -> Result<(SslMode, Option<SslMode>, Check)> {
    let usual_file =
        home.map(|home| PathBuf::from(home).join(".postgresql/root.crt")).filter(|file| file.exists());
    let roots = match root_file {
        Some("system") => Some(Roots::System),
        file => file.map(PathBuf::from).or(usual_file).map(Roots::File),
    };
    let if_given_roots = roots.clone().map_or(Check::Nothing, Check::Issuer);
    Ok(match (mode, roots) {
        (None | Some("verify-full"), Some(Roots::System)) | (Some("verify-full"), None) => {
            (SslMode::Require, None, Check::IssuerAndName(Roots::System))
        }
        (Some(_), Some(Roots::System)) => {
            return Err(bad_url(
                "sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate from those roots",
            ));
        }
        (Some("verify-full"), Some(roots)) => (SslMode::Require, None, Check::IssuerAndName(roots)),
        (Some("verify-ca"), None) => {
            return Err(bad_url(
                "sslmode=verify-ca needs a root certificate: give sslrootcert=FILE, or use verify-full",
            ));
        }
        (Some("require" | "verify-ca"), _) => (SslMode::Require, None, if_given_roots),
        (None | Some("prefer"), _) => (SslMode::Prefer, Some(SslMode::Disable), if_given_roots),
        (Some("allow"), _) => (SslMode::Disable, Some(SslMode::Require), if_given_roots),
        (Some("disable"), _) => (SslMode::Disable, None, Check::Nothing),
        (Some(_), _) => {
            return Err(bad_url(
                "sslmode is one of disable, allow, prefer, require, verify-ca and verify-full",
            ));
        }
    })
}

impl Target {
    pub(super) fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, |name| std::env::var(name).ok())
    }

    fn parse_with(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut parameters = Parameters::of(url, &variable)?;
        let crawl = parameters.take("crawl").unwrap_or("default".into());
        if !(1..=LONGEST_NAME).contains(&crawl.len())
            || !crawl.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        {
            return Err(bad_url(format_args!(
                "a crawl's name has 1 to {LONGEST_NAME} letters, digits, - or _"
            )));
        }
        let [mode, root_file] = ["sslmode", "sslrootcert"].map(|name| parameters.take(name));
        let mut config = parameters.into_config()?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(bad_url(format_args!("it names no host; {FORM}")));
        }
        let is_local = config.get_hostaddrs().is_empty()
            && !config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
        // A Unix socket has no TLS, whatever is asked for.
        let (mode, root_file) =
            if is_local { (Some("disable"), None) } else { (mode.as_deref(), root_file.as_deref()) };
        let (first, second, check) = security(mode, root_file, variable("HOME"))?;
        if config.get_ssl_negotiation() == SslNegotiation::Direct && !is_local && first != SslMode::Require {
            return Err(bad_url("sslnegotiation=direct needs sslmode=require, verify-ca or verify-full"));
        }
        config.ssl_mode(first);
        let fallback = second.map(|mode| config.clone().ssl_mode(mode).clone());
        Ok(Self { config, fallback, tls: tls::connector(check)?, crawl })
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
    use std::time::Duration;

    use tokio::io::AsyncReadExt;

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
    fn parameters_and_variables_are_read_as_libpq_reads_them() {
        let parse = |url| Target::parse_with(url, |name| (name == "PGSSLMODE").then(|| "require".into()));
        let config =
            parse("postgres://db/web?port=6432&user=ann@example&password=it's%20a%5C").unwrap().config;
        assert_eq!(
            (config.get_ports(), config.get_user(), config.get_password()),
            (&[6432][..], Some("ann@example"), Some(&b"it's a\\"[..]))
        );
        let config = parse("postgres://ann:a/b?c=d@[::1]:1,db/web?application_name=a@b").unwrap().config;
        assert_eq!((config.get_ports(), config.get_password()), (&[1, 5432][..], Some(&b"a/b?c=d"[..])));
        for (url, mode) in [
            ("postgres://db/web", SslMode::Require),
            ("postgres://db/web?sslmode=prefer", SslMode::Prefer),
            ("postgres:///web?host=/run/postgresql", SslMode::Disable),
            ("postgres://%2Frun%2Fpostgresql/web", SslMode::Disable),
        ] {
            assert_eq!(parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
        for (url, cause) in [
            ("postgres://db/web?sslcert=a", r#"the parameter "sslcert" is not supported"#),
            ("postgres://db/web?sslrootcert=system", "needs sslmode=verify-full"),
            ("postgres://db/web?sslmode=verify-ca", "needs a root certificate"),
            ("postgres://db/web?sslmode=allow&sslnegotiation=direct", "needs sslmode=require"),
            ("postgres://db/web?connect_timeout=soon", "its connect_timeout has a value"),
        ] {
            assert!(parse(url).err().unwrap().to_string().contains(cause), "{url}");
        }
    }

    #[test]
    fn the_settings_of_keepalives_are_the_users_or_else_ten_seconds() {
        let seconds = |url| {
            let config = Target::parse_with(url, |_| None).unwrap().config;
            [
                Some(config.get_keepalives_idle()),
                config.get_keepalives_interval(),
                config.get_tcp_user_timeout().copied(),
            ]
            .map(|time| time.as_ref().map(Duration::as_secs))
        };
        assert_eq!(seconds("postgres://db/web"), [Some(10); 3]);
        assert_eq!(
            seconds("postgres://db/web?keepalives_idle=300&keepalives_interval=7&tcp_user_timeout=0"),
            [Some(300), Some(7), None]
        );
    }

    #[tokio::test]
    async fn a_direct_handshake_names_the_protocol() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "postgres://ann@{}/web?sslmode=require&sslnegotiation=direct",
            server.local_addr().unwrap()
        );
        let target = Target::parse_with(&url, |_| None).unwrap();
        let read_hello = async {
            let (mut stream, mut head) = (server.accept().await.unwrap().0, [0; 5]);
            stream.read_exact(&mut head).await.unwrap();
            let mut hello = vec![0; u16::from_be_bytes([head[3], head[4]]).into()];
            stream.read_exact(&mut hello).await.unwrap();
            hello
        };
        let (hello, _) = tokio::join!(read_hello, target.config.connect(target.tls.clone()));
        assert!(memchr::memmem::find(&hello, b"\x0apostgresql").is_some());
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in [
            "postgres://ann:se@cret@db/web",
            "postgres://ann:cret/web",
            "postgres://db/web?password=se&cret=1",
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
