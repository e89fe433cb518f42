//! What a client needs: the proxy's password and its root, and the variables that tell programs of them.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rcgen::KeyPair;
use ring::rand::SystemRandom;
use tempfile::NamedTempFile;

use crate::root::certificate_of;

const OWNER_ONLY: u32 = 0o700;
pub(crate) const USER: &str = "frontier";
const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const ROOT_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"];

/// It has no `Debug`, since it has a password.
pub struct Credentials {
    folder: PathBuf,
    pub(crate) password: String,
}

/// A synced file that only its owner can read, and that has no name yet.
fn draft(folder: &Path, content: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all().map(|()| file)
}

/// Reads a file, which is made first if it is missing. Of two processes that make it at once, one wins.
fn read_or_make(
    folder: &Path,
    name: &str,
    make: impl FnOnce() -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    let path = folder.join(name);
    if !path.exists() {
        let _ = draft(folder, &make()?)?.persist_noclobber(&path);
    }
    fs::read_to_string(&path).with_context(|| format!("{path:?} cannot be read"))
}

fn replace(folder: &Path, name: &str, content: &str) -> anyhow::Result<()> {
    if fs::read_to_string(folder.join(name)).ok().as_deref() != Some(content) {
        draft(folder, content)?.persist(folder.join(name))?;
    }
    Ok(())
}

impl Credentials {
    /// Makes those that are missing from a folder, which only its owner may enter.
    pub fn create(folder: &Path) -> anyhow::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(folder)
            .with_context(|| format!("{folder:?} cannot be made"))?;
        fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY))?;
        read_or_make(folder, "password", || {
            let bytes: [u8; 16] =
                ring::rand::generate(&SystemRandom::new()).ok().context("there is no randomness")?.expose();
            Ok(data_encoding::HEXLOWER.encode(&bytes))
        })?;
        if !folder.join("root.key").exists() {
            let _ = fs::remove_file(folder.join("root.pem"));
        }
        let key = read_or_make(folder, "root.key", || Ok(KeyPair::generate()?.serialize_pem()))?;
        read_or_make(folder, "root.pem", || certificate_of(&KeyPair::from_pem(&key)?))?;

        // Wget has no variable for a root, and reads only one file of settings.
        let own = std::env::var_os("WGETRC").map(PathBuf::from).filter(|path| !path.starts_with(folder));
        let own = own
            .or(std::env::home_dir().map(|home| home.join(".wgetrc")))
            .and_then(|path| fs::read_to_string(path).ok());
        let own = own
            .iter()
            .flat_map(|text| text.lines())
            .filter(|line| !line.split('=').next().unwrap_or_default().to_lowercase().contains("proxy"));
        let root =
            format!("ca_certificate = {}\n", folder.join("root.pem").to_string_lossy().replace('\n', ""));
        replace(folder, "wgetrc", &own.chain([root.as_str()]).collect::<Vec<_>>().join("\n"))?;
        replace(folder, "node-fetch.cjs", include_str!("node-fetch.cjs"))?;
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join("password");
        let password =
            fs::read_to_string(&path).with_context(|| format!("{path:?} cannot be read"))?.trim().to_owned();
        anyhow::ensure!(!password.is_empty(), "{path:?} is empty; delete it to get a new password");
        Ok(Self { folder: folder.to_owned(), password })
    }

    pub(crate) fn root_key(&self) -> anyhow::Result<KeyPair> {
        let path = self.folder.join("root.key");
        KeyPair::from_pem(&fs::read_to_string(&path)?)
            .with_context(|| format!("{path:?} is damaged; delete it to get a new root"))
    }

    /// The variables by which programs find a proxy at `address`, and trust its root.
    pub fn variables(&self, mut address: SocketAddr) -> Vec<(&'static str, OsString)> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let password: String = url::form_urlencoded::byte_serialize(self.password.as_bytes()).collect();
        let url = format!("http://{USER}:{}@{address}", password.replace('+', "%20"));
        let script =
            self.folder.join("node-fetch.cjs").to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
        let node_options =
            format!("{} --require \"{script}\"", std::env::var("NODE_OPTIONS").unwrap_or_default());

        let mut variables = Vec::from(PROXY_VARIABLES.map(|name| (name, url.clone().into())));
        variables.extend(ROOT_VARIABLES.map(|name| (name, self.folder.join("root.pem").into())));
        variables.extend(
            [
                ("no_proxy", ""),
                ("NO_PROXY", ""),
                ("NODE_USE_ENV_PROXY", "1"),
                ("NODE_OPTIONS", node_options.trim()),
            ]
            .map(|(name, value)| (name, value.into())),
        );
        variables.push(("WGETRC", self.folder.join("wgetrc").into()));
        variables
    }
}
