//! What the crawler saves in the frontier's notes.

use serde::{Deserialize, Serialize};

use super::bounds::{Bounds, LinkOptions};
use super::sites::SiteBounds;
use crate::fetch::secret::Secret;

/// Tells our notes from those of the program that embeds the crawler.
const PREFIX: &[u8] = b"polite-crawler 1\n";

/// Part of the stored format: variants and fields keep their order.
///
/// A note of settings has only those that it changes, so that two changes that are made at once both hold.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    /// From formats 1 and 2, in which a change bound only later links.
    Bounds(Bounds),
    /// Host names without `www.`, each with a path prefix or, outside the scope `Prefix`, an empty one.
    Roots(Vec<(String, String)>),
    /// A private address or `localhost` that a trusted seed named.
    Exempt(String),
    /// As `Bounds`.
    LinkOptions(LinkOptions),
    Change(Bounds, LinkOptions),
    /// As `Roots`, on hosts that were in scope already.
    MorePrefixes(Vec<(String, String)>),
    /// Every page that lost links before this revision of the scope, and would not now, has been queued again.
    CaughtUp(u32),
    /// Some page has lost links to the limit of depth.
    HasLeaves,
    /// Those that the last run was given.
    Secrets(Vec<Secret>),
    /// All earlier notes are void, and the crawl's URLs are being dropped.
    StartingOver,
    /// They have all been dropped.
    StartedOver,
    /// The settings of all sites, in place of any before.
    Sites(SiteBounds),
}

impl Note {
    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, PREFIX.to_vec()).unwrap_or_default()
    }

    pub(crate) fn decode(note: &[u8]) -> Option<Self> {
        postcard::from_bytes(note.strip_prefix(PREFIX)?).ok()
    }
}
