//! TLS, with the system's trusted roots.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::fault::Fault;

/// Reading the system's roots takes a while, and a crawl of http sites needs none.
#[derive(Default)]
pub(super) struct Tls(OnceLock<Connectors>);

pub(super) struct Connectors {
    http1: TlsConnector,
    http1_or_2: TlsConnector,
}

fn connectors() -> Result<Connectors, Fault> {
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
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    let offering = |protocols: &[&str]| {
        let mut config = config.clone();
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        TlsConnector::from(Arc::new(config))
    };
    Ok(Connectors { http1: offering(&["http/1.1"]), http1_or_2: offering(&["h2", "http/1.1"]) })
}

/// What a failed handshake most likely means.
fn in_plain_words(error: &io::Error) -> Option<&'static str> {
    let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref()) else {
        let has_hung_up =
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
        return has_hung_up.then_some(
            "the server hung up on the handshake, as some do that have only old TLS versions or ciphers",
        );
    };
    Some(match cause {
        rustls::Error::InvalidMessage(_) => "the port may speak plain http://",
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(
            AlertDescription::HandshakeFailure
            | AlertDescription::ProtocolVersion
            | AlertDescription::InsufficientSecurity,
        ) => {
            "the server may have only old TLS versions or ciphers, which this crawler does not speak; it needs TLS 1.3, \
             or 1.2 with ECDHE and AES-GCM or ChaCha20"
        }
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "no trusted root vouches for the certificate: the server may have left out an intermediate certificate, \
             which browsers fetch by themselves, or signed its own; add the issuer to the file that SSL_CERT_FILE names"
        }
        _ => return None,
    })
}

impl Tls {
    /// Reads the roots, unless that has been done. A failure is not kept, since it may be for want of open files.
    pub(super) fn connectors(&self) -> Result<&Connectors, Fault> {
        match self.0.get() {
            Some(connectors) => Ok(connectors),
            None => connectors().map(|connectors| self.0.get_or_init(|| connectors)),
        }
    }

    pub(super) async fn handshake(
        &self,
        host: &str,
        stream: TcpStream,
        offers_http2: bool,
    ) -> Result<TlsStream<TcpStream>, Fault> {
        let name =
            ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(Fault::unsendable)?;
        let Connectors { http1, http1_or_2 } = self.connectors()?;
        let connected = (if offers_http2 { http1_or_2 } else { http1 }).connect(name, stream).await;
        connected.map_err(|error| match in_plain_words(&error) {
            Some(meaning) => Fault::Passing(format!("TLS failed: {error}; {meaning}")),
            None => Fault::Passing(format!("TLS failed: {error}")),
        })
    }
}
