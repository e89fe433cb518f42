//! Going through the proxies that the environment names.

use std::io;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::ServiceExt;

use super::fault::{Fault, describe};
use crate::error::Error;

/// Fails if a variable names a proxy in a way that the matcher would ignore, and so connect directly.
pub(super) fn check_variables() -> Result<(), Error> {
    let is_usable = |value: &str| {
        let proxy = Matcher::builder().all(value).build().intercept(&Uri::from_static("http://example.com/"));
        // A port that is no number would be taken for none.
        proxy.is_some_and(|proxy| url::Url::parse(&proxy.uri().to_string()).is_ok())
    };
    for [upper, lower] in
        [["ALL_PROXY", "all_proxy"], ["HTTP_PROXY", "http_proxy"], ["HTTPS_PROXY", "https_proxy"]]
    {
        let given = [upper, lower].into_iter().find_map(|name| Some((name, std::env::var_os(name)?)));
        if let Some((name, value)) = given
            && !value.is_empty()
            && !value.to_str().is_some_and(is_usable)
        {
            // The value is not shown: it may hold a password.
            return Err(Error::InvalidInput(format!(
                "{name} is not a proxy's URL; write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, \
                 with signs in the password escaped, or unset it"
            )));
        }
    }
    Ok(())
}

pub(super) struct Proxies(Matcher);

impl Proxies {
    pub(super) fn new(uses_environment: bool) -> Self {
        Self(if uses_environment { Matcher::from_env() } else { Matcher::builder().build() })
    }

    pub(super) fn for_origin(&self, origin: &Uri) -> Option<Intercept> {
        self.0.intercept(origin)
    }

    pub(super) fn cover(&self, host: &str) -> bool {
        let covers =
            |scheme| format!("{scheme}://{host}/").parse().is_ok_and(|uri| self.for_origin(&uri).is_some());
        covers("http") || covers("https")
    }
}

/// A proxy that cannot be reached is our trouble, and no site's.
pub(super) async fn connect(proxy: &Intercept) -> Result<TcpStream, Fault> {
    if proxy.uri().scheme_str() != Some("http") {
        return Err(Fault::Ours(
            "the proxy variables name a proxy that is not http://, the only kind supported".into(),
        ));
    }
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let connected = connector.oneshot(proxy.uri().clone()).await;
    connected
        .map(TokioIo::into_inner)
        .map_err(|error| Fault::Ours(format!("the proxy failed: {}", describe(&error))))
}

/// Asks the proxy at the other end of `stream` for a tunnel to `origin`.
pub(super) async fn tunnel(proxy: &Intercept, stream: TcpStream, origin: Uri) -> Result<TcpStream, Fault> {
    let mut stream = Some(TokioIo::new(stream));
    let connected = tower::service_fn(move |_: Uri| {
        std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let opened = tunnel.oneshot(origin).await;
    opened
        .map(TokioIo::into_inner)
        .map_err(|error| Fault::Passing(format!("the proxy failed: {}", describe(&error))))
}
