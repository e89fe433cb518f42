//! The three degrees to which `sslmode` checks a server's certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::bad_url::bad_url;
use super::certificate::Certificate;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Roots {
    System,
    /// In PEM.
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Check {
    Nothing,
    Issuer(Roots),
    IssuerAndName(Roots),
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: RootCertStore,
    /// Those of a file. Only they get libpq's leniency, which no public authority needs.
    own_roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

pub(super) fn connector(check: Check) -> Result<MakeRustlsConnect> {
    let (mut roots, mut own_roots) = (RootCertStore::empty(), Vec::new());
    match &check {
        Check::Nothing => {}
        Check::Issuer(Roots::System) | Check::IssuerAndName(Roots::System) => {
            if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
                return Err(bad_url("the system has no root certificate; give sslrootcert=FILE"));
            }
        }
        Check::Issuer(Roots::File(file)) | Check::IssuerAndName(Roots::File(file)) => {
            own_roots = rustls_native_certs::load_certs_from_paths(Some(file), None).certs;
            if roots.add_parsable_certificates(own_roots.clone()).0 == 0 {
                return Err(bad_url(format_args!("sslrootcert {file:?} gives no certificate")));
            }
        }
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds anywhere")]
    let provider = rustls::crypto::ring::default_provider();
    let verifier =
        Verifier { check, roots, own_roots, algorithms: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(bad_url)?;
    let mut config =
        config.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    // A server refuses `sslnegotiation=direct` without it, and libpq sends it on every connection.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

impl Verifier {
    fn check_issuer(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let mut own_roots = self.own_roots.iter().filter_map(|root| Certificate::parse(root).ok());
        if let Ok(certificate) = Certificate::parse(der)
            && let Some(root) =
                own_roots.find(|root| certificate.is_vouched_for_by(root, self.algorithms.all))
        {
            return Ok(certificate.check_time(now).and(root.check_time(now))?);
        }
        let parsed = ParsedCertificate::try_from(der).or(Err(CertificateError::UnknownIssuer))?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )
    }

    fn check_name(&self, der: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), rustls::Error> {
        if !self.own_roots.is_empty()
            && Certificate::parse(der).is_ok_and(|it| it.has_only_common_name(&name.to_str()))
        {
            return Ok(());
        }
        verify_server_name(
            &ParsedCertificate::try_from(der).or(Err(CertificateError::NotValidForName))?,
            name,
        )
    }

    /// For a certificate that rustls cannot read. Only the schemes that we offered are known here.
    fn check_handshake(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = self
            .algorithms
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signed.scheme)
            .map_or(&[][..], |(_, all)| all);
        let is_valid = Certificate::parse(der)?.has_signed(message, signed.signature(), algorithms);
        if is_valid {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check != Check::Nothing {
            self.check_issuer(certificate, intermediates, now)?;
        }
        if let Check::IssuerAndName(_) = self.check {
            self.check_name(certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match ParsedCertificate::try_from(certificate) {
            Ok(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            Err(_) => self.check_handshake(message, certificate, signature),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match ParsedCertificate::try_from(certificate) {
            Ok(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            Err(_) => self.check_handshake(message, certificate, signature),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
