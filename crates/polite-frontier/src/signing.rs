//! Web Bot Auth: proving who sends a request, by the signatures of RFC 9421.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use data_encoding::{BASE64, BASE64URL_NOPAD};
use ed25519_dalek::Signer as _;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use encoding_rs_io::DecodeReaderBytes;
use http::{HeaderMap, HeaderValue};
use indexmap::IndexMap;
use url::{Position, Url};
use web_bot_auth::ImplementationError;
use web_bot_auth::components::{
    CoveredComponent, DerivedComponent, HTTPField, HTTPFieldParameters, HTTPFieldParametersSet,
};
use web_bot_auth::keyring::{Algorithm, Thumbprintable};
use web_bot_auth::message_signatures::{GenerateSignature, MessageSigner, UnsignedMessage};

use crate::error::{Error, ErrorKind, Result};

/// Long enough to connect, and for clocks that differ a little. Whoever sees a signature can replay it for this long.
const LIFETIME: Duration = Duration::from_mins(1);
const LABEL: &str = "sig1";
const DIRECTORY_PATH: &str = "/.well-known/http-message-signatures-directory";
const LARGEST_KEY_FILE: u64 = 64 << 10;

/// A private Ed25519 key. Its `Debug` shows only its [id](Self::id).
#[derive(Clone)]
pub struct SigningKey {
    key: ed25519_dalek::SigningKey,
    id: String,
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SigningKey").field(&self.id).finish()
    }
}

fn unusable(path: &Path, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format_args!("the signing key {path:?} {why}"))
}

fn public_part(key: &ed25519_dalek::SigningKey) -> String {
    BASE64URL_NOPAD.encode(key.verifying_key().as_bytes())
}

impl SigningKey {
    fn new(key: ed25519_dalek::SigningKey) -> Self {
        Self { id: Thumbprintable::OKP { crv: "Ed25519".into(), x: public_part(&key) }.b64_thumbprint(), key }
    }

    /// Reads a PEM file, as `frontier key new` and `openssl genpkey -algorithm ed25519` write it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut text) = (path.as_ref(), String::new());
        let read = File::open(path)
            .and_then(|file| DecodeReaderBytes::new(file.take(LARGEST_KEY_FILE)).read_to_string(&mut text));
        read.map_err(|cause| unusable(path, format_args!("cannot be read: {cause}")))?;
        Self::of_pem(&text).ok_or_else(|| {
            unusable(path, "is not an unencrypted private Ed25519 key in PEM; `frontier key new` makes one")
        })
    }

    fn of_pem(text: &str) -> Option<Self> {
        let lines: Vec<_> = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        ed25519_dalek::SigningKey::from_pkcs8_pem(&lines.join("\n")).ok().map(Self::new)
    }

    /// Makes a key, in a new file that only its owner can read.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let create = || {
            let mut secret_key = [0; 32];
            getrandom::fill(&mut secret_key).map_err(|cause| io::Error::other(cause.to_string()))?;
            // OpenSSL reads only the form that lacks the public key.
            let pem = KeypairBytes { secret_key, public_key: None }
                .to_pkcs8_pem(LineEnding::LF)
                .map_err(io::Error::other)?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(pem.as_bytes()).and_then(|()| file.sync_all())?;
            io::Result::Ok(Self::new(ed25519_dalek::SigningKey::from_bytes(&secret_key)))
        };
        create().map_err(|cause| unusable(path.as_ref(), format_args!("cannot be made: {cause}")))
    }

    /// The thumbprint of its public key, by RFC 7638, which signatures name it by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The JSON to publish at `/.well-known/http-message-signatures-directory`. It has only the public keys.
    pub fn directory(keys: &[Self]) -> String {
        let public = |it: &Self| serde_json::json!({ "kty": "OKP", "crv": "Ed25519", "kid": it.id, "x": public_part(&it.key), "use": "sig" });
        serde_json::json!({ "keys": keys.iter().map(public).collect::<Vec<_>>() }).to_string()
    }
}

/// Keeps the crate's trait out of our public interface.
struct WithKey<'a>(&'a SigningKey);

impl GenerateSignature for WithKey<'_> {
    fn generate_signature(&self, _: Algorithm, base: &[u8]) -> Result<Vec<u8>, ImplementationError> {
        Ok(self.0.key.sign(base).to_vec())
    }
}

/// Signs requests. See [`Builder::signer`](crate::Builder::signer).
#[derive(Clone, Debug)]
pub struct Signer {
    key: SigningKey,
    /// The origin of the key's directory, in quotes.
    agent: String,
    is_dictionary: bool,
}

impl Signer {
    /// `directory` is the https origin that publishes the key, such as `https://bot.example`.
    pub fn new(key: SigningKey, directory: &str) -> Result<Self> {
        let is_an_origin = |url: &Url| {
            url.scheme() == "https" && ["/", DIRECTORY_PATH].contains(&&url[Position::BeforePath..])
        };
        let origin =
            Url::parse(directory).ok().filter(is_an_origin).map(|url| url.origin().ascii_serialization());
        let why = "the key directory must be an https origin with no path, such as https://bot.example";
        let origin = origin
            .filter(|origin| !origin.contains('"'))
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, why))?;
        Ok(Self { key, agent: format!("\"{origin}\""), is_dictionary: false })
    }

    /// Whether `Signature-Agent` is a dictionary, as the draft has it. By default it is a string, which deployed
    /// verifiers require.
    #[must_use]
    pub fn agent_as_dictionary(mut self, is_dictionary: bool) -> Self {
        self.is_dictionary = is_dictionary;
        self
    }

    /// `Signature`, `Signature-Input` and `Signature-Agent`, good for a minute at this URL's host and port.
    pub fn headers(&self, url: &Url) -> HeaderMap {
        // It need only be unique.
        let nonce = BASE64.encode([(); 8].map(|()| fastrand::u64(..).to_le_bytes()).as_flattened());
        let signer = MessageSigner { keyid: self.key.id.clone(), nonce, tag: "web-bot-auth".into() };
        let mut message = Message {
            signer: self,
            authority: &url[Position::BeforeHost..Position::AfterPort],
            headers: HeaderMap::new(),
        };
        if let Err(cause) = signer.generate_signature_headers_content(
            &mut message,
            LIFETIME,
            Algorithm::Ed25519,
            &WithKey(&self.key),
        ) {
            tracing::warn!("the request for {url:.200} cannot be signed: {cause:?}");
        }
        message.headers
    }
}

struct Message<'a> {
    signer: &'a Signer,
    authority: &'a str,
    headers: HeaderMap,
}

impl UnsignedMessage for Message<'_> {
    fn fetch_components_to_cover(&self) -> IndexMap<CoveredComponent, String> {
        let member = self.signer.is_dictionary.then(|| HTTPFieldParameters::Key(LABEL.into()));
        let agent = HTTPField {
            name: "signature-agent".into(),
            parameters: HTTPFieldParametersSet(member.into_iter().collect()),
        };
        IndexMap::from([
            (
                CoveredComponent::Derived(DerivedComponent::Authority { req: false }),
                self.authority.to_owned(),
            ),
            (CoveredComponent::HTTP(agent), self.signer.agent.clone()),
        ])
    }

    fn register_header_contents(&mut self, input: String, signature: String) {
        let (labelled, agent) = (|value: &str| format!("{LABEL}={value}"), &self.signer.agent);
        let agent = if self.signer.is_dictionary { labelled(agent) } else { agent.clone() };
        for (name, value) in [
            ("signature-agent", agent),
            ("signature-input", labelled(&input)),
            ("signature", labelled(&signature)),
        ] {
            HeaderValue::try_from(value).into_iter().for_each(|value| _ = self.headers.insert(name, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test key of RFC 9421, appendix B.1.4, as an editor might have saved it.
    fn key() -> SigningKey {
        let body = "MC4CAQAwBQYDK2VwBCIEIJ+DYvh6SEqVTm50DFtMDoQikTmiCqirVv9mWG9qfSnF";
        SigningKey::of_pem(&format!(
            "\u{feff}\r\n-----BEGIN PRIVATE KEY-----\r\n {body} \r\n\r\n-----END PRIVATE KEY-----"
        ))
        .unwrap()
    }

    fn signature(agent_component: &str, parameters: &str) -> String {
        let base = format!(
            "\"@authority\": example.com\n{agent_component}: \"https://signature-agent.test\"\n\"@signature-params\": {parameters}"
        );
        BASE64.encode(&WithKey(&key()).generate_signature(Algorithm::Ed25519, base.as_bytes()).unwrap())
    }

    #[test]
    fn the_drafts_vectors_are_met() {
        assert_eq!(key().id(), "poqkLGiymh_W0uP6PZFw-dvez3QJT5SolqXBCW38r0U");
        assert!(
            SigningKey::directory(&[key()]).contains(r#""x":"JrQLj5P_89iXES9-vFgrIy29clF9CC_oPPsw3c5D0bs""#)
        );
        for (component, expires, nonce, expected) in [
            (
                r#""signature-agent";key="agent2""#,
                4_889_289_600_u64,
                "n9p433xm+NJ3ph3upfBIGmsuwHw387YV7Q/F+6BSpGCVjYCqQw6rznNA8PVVLySrAWsv0hQtFioQb6E1YsauiA==",
                "RdNFx5Bj6au3YgAMQL/RzmUlZE8QZLIaXGRpw985hWnwPfMxT228NMk6ehRS1PSl4e8PhbNZACSanGdhEwYCCg==",
            ),
            (
                r#""signature-agent""#,
                1_735_693_200,
                "e8N7S2MFd/qrd6T2R3tdfAuuANngKI7LFtKYI/vowzk4lAZYadIX6wW25MwG7DCT9RUKAJ0qVkU0mEeLElW1qg==",
                "jdq0SqOwHdyHr9+r5jw3iYZH6aNGKijYp/EstF4RQTQdi5N5YYKrD+mCT1HA1nZDsi6nJKuHxUi/5Syp3rLWBA==",
            ),
        ] {
            let id = key().id;
            let parameters = format!(
                r#"("@authority" {component});created=1735689600;keyid="{id}";alg="ed25519";expires={expires};nonce="{nonce}";tag="web-bot-auth""#
            );
            assert_eq!(signature(component, &parameters), expected);
        }
    }

    #[test]
    fn our_headers_are_made_as_the_vectors_are() {
        for (is_dictionary, component, label) in
            [(false, r#""signature-agent""#, ""), (true, r#""signature-agent";key="sig1""#, "sig1=")]
        {
            let signer = Signer::new(key(), "https://Signature-Agent.test/")
                .unwrap()
                .agent_as_dictionary(is_dictionary);
            let headers = signer.headers(&"https://example.com:443/a".parse().unwrap());
            let parameters = headers["signature-input"].to_str().unwrap().strip_prefix("sig1=").unwrap();
            assert_eq!(headers["signature"], format!("sig1=:{}:", signature(component, parameters)));
            assert_eq!(headers["signature-agent"], format!("{label}\"https://signature-agent.test\""));
        }
        assert!(Signer::new(key(), "http://bot.example").is_err());
    }
}
