//! TLS, with the system's trusted roots.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::fault::Fault;

/// Reading the system's roots takes a while, and a crawl of http sites needs none.
#[derive(Default)]
pub(super) struct Tls(OnceLock<TlsConnector>);

fn connector() -> Result<TlsConnector, Fault> {
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), rustls::RootCertStore::empty());
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map_or("the system has none".into(), ToString::to_string);
        return Err(Fault::Ours(format!("no trusted certificates can be read: {cause}")));
    }
    found.errors.iter().for_each(|error| tracing::warn!("some trusted certificates cannot be read: {error}"));
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds anywhere")]
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder =
        builder.with_safe_default_protocol_versions().map_err(|error| Fault::Ours(error.to_string()))?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn hint(error: &io::Error) -> &'static str {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => "; the port may speak plain http://",
        _ => "",
    }
}

impl Tls {
    /// Reads the roots, unless that has been done. A failure is not kept, since it may be for want of open files.
    pub(super) fn connector(&self) -> Result<&TlsConnector, Fault> {
        match self.0.get() {
            Some(connector) => Ok(connector),
            None => connector().map(|connector| self.0.get_or_init(|| connector)),
        }
    }

    pub(super) async fn handshake(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> Result<TlsStream<TcpStream>, Fault> {
        let name =
            ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(Fault::unsendable)?;
        let connected = self.connector()?.connect(name, stream).await;
        connected.map_err(|error| Fault::Passing(format!("TLS failed: {error}{}", hint(&error))))
    }
}
