//! The root that a state's clients trust, and the certificates that it gives for each host.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use moka::sync::Cache;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use ring::rand::SystemRandom;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

const DAY: Duration = Duration::from_hours(24);
const HOSTS_KEPT: u64 = 4096;

fn named(mut parameters: CertificateParams, name: &str) -> CertificateParams {
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

/// All but its key. These never change, so every certificate that is made of one key stands for the same root.
fn root_parameters() -> CertificateParams {
    let mut parameters = named(CertificateParams::default(), "frontier proxy: for this proxy's clients only");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

pub(crate) fn certificate_of(key: &KeyPair) -> anyhow::Result<String> {
    Ok(root_parameters().self_signed(key)?.pem())
}

pub(crate) struct Root {
    issuer: Issuer<'static, KeyPair>,
    /// All hosts share it, and it lives only in memory.
    host_key: KeyPair,
    hosts: Cache<String, Arc<ServerConfig>>,
}

impl Root {
    pub(crate) fn new(key: KeyPair) -> anyhow::Result<Self> {
        let hosts = Cache::builder().max_capacity(HOSTS_KEPT).time_to_live(DAY).build();
        Ok(Self { issuer: Issuer::new(root_parameters(), key), host_key: KeyPair::generate()?, hosts })
    }

    /// How to take a client's TLS in the name of a host.
    pub(crate) fn as_host(&self, host: &str) -> anyhow::Result<Arc<ServerConfig>> {
        if let Some(known) = self.hosts.get(host) {
            return Ok(known);
        }
        let mut parameters = named(
            CertificateParams::new([host.trim_matches(['[', ']']).trim_end_matches('.').to_owned()])?,
            "a site behind frontier proxy",
        );
        let now = SystemTime::now();
        (parameters.not_before, parameters.not_after) = ((now - DAY).into(), (now + 30 * DAY).into());
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        // Browsers refuse two certificates of one root with the same number.
        let serial: [u8; 16] = ring::rand::generate(&SystemRandom::new())
            .map_err(|_| anyhow::anyhow!("there is no randomness"))?
            .expose();
        parameters.serial_number = Some([&[1], &serial[..]].concat().into());

        let chain = vec![parameters.signed_by(&self.host_key, &self.issuer)?.into()];
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds anywhere")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(self.host_key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        let config = Arc::new(config);
        self.hosts.insert(host.to_owned(), config.clone());
        Ok(config)
    }
}
