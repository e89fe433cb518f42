//! What libpq accepts of a certificate and rustls does not: X.509 version 1, one that is its own root, and a name that
//! is only in its subject. PostgreSQL's manual shows how to make all three.

use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::AlgorithmIdentifierOwned;

pub(super) type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate(x509_cert::Certificate);

/// Whether it is the identifier that rustls gives as these bytes, which lack the outer tag.
fn is_identified_by(identifier: &AlgorithmIdentifierOwned, bytes: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|any| any.value() == bytes))
}

impl Certificate {
    pub(super) fn parse(der: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        x509_cert::Certificate::from_der(der).map(Self).or(Err(CertificateError::BadEncoding))
    }

    /// Whether its key made a signature, by one of these algorithms.
    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let mut suitable =
            algorithms.iter().filter(|it| is_identified_by(&key.algorithm, &it.public_key_alg_id()));
        suitable.any(|it| it.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
    }

    /// Whether it is this root, or is of version 1 and was issued by it. Such a certificate has no extension to heed.
    pub(super) fn is_vouched_for_by(&self, root: &Self, algorithms: Algorithms<'_>) -> bool {
        let (ours, theirs) = (&self.0.tbs_certificate, &root.0.tbs_certificate);
        let named: Vec<_> = algorithms
            .iter()
            .copied()
            .filter(|it| is_identified_by(&self.0.signature_algorithm, &it.signature_alg_id()))
            .collect();
        let is_signed = || {
            ours.to_der().is_ok_and(|signed| root.has_signed(&signed, self.0.signature.raw_bytes(), &named))
        };
        self.0 == root.0
            || ours.version == x509_cert::Version::V1 && ours.issuer == theirs.subject && is_signed()
    }

    pub(super) fn check_time(&self, now: UnixTime) -> Result<(), CertificateError> {
        let (validity, now) = (self.0.tbs_certificate.validity, Duration::from_secs(now.as_secs()));
        match (now < validity.not_before.to_unix_duration(), now > validity.not_after.to_unix_duration()) {
            (true, _) => Err(CertificateError::NotValidYet),
            (_, true) => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    /// Whether it has no alternative names, and its subject's first common name is this one or a wildcard for it.
    pub(super) fn has_only_common_name(&self, host: &str) -> bool {
        let certificate = &self.0.tbs_certificate;
        let has_other_names =
            certificate.extensions.iter().flatten().any(|it| it.extn_id == ID_CE_SUBJECT_ALT_NAME);
        let common_name = certificate
            .subject
            .0
            .iter()
            .flat_map(|names| names.0.iter())
            .find(|name| name.oid == COMMON_NAME);
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let mut names = [host].into_iter().chain(wildcard.as_deref());
        !has_other_names
            && common_name
                .is_some_and(|it| names.any(|name| it.value.value().eq_ignore_ascii_case(name.as_bytes())))
    }
}
