//! The hashes of bodies and archive records.

use ring::digest::{Context, SHA256};

pub(crate) fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hash = Context::new(&SHA256);
    parts.iter().for_each(|part| hash.update(part));
    hash.finish().as_ref().try_into().unwrap_or_default()
}

/// As lines and archives show it.
pub(crate) fn label(hash: &[u8; 32]) -> String {
    let mut text = String::with_capacity(71);
    text.push_str("sha256:");
    data_encoding::HEXLOWER.encode_append(hash, &mut text);
    text
}

pub(crate) fn of_label(label: &str) -> Option<[u8; 32]> {
    let mut hash = [0; 32];
    let hex = label.strip_prefix("sha256:").filter(|hex| hex.len() == 2 * hash.len())?;
    data_encoding::HEXLOWER.decode_mut(hex.as_bytes(), &mut hash).ok().map(|_| hash)
}
