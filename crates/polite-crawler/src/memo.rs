//! What the crawler saves with a page for its revisit.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// Part of the stored format: fields keep their order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Memo {
    pub(crate) archived: Option<Archived>,
    pub(crate) last_answer: Option<LastAnswer>,
}

/// What tells whether the next answer differs, and what a 304 does not repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastAnswer {
    pub(crate) status: u16,
    pub(crate) digest: [u8; 32],
    /// A hash of its redirect's target.
    pub(crate) redirect: Option<u64>,
    /// `noindex`, `nofollow`, `noarchive`, `nosnippet` and `noimageindex`.
    pub(crate) flags: [bool; 5],
    pub(crate) max_snippet: Option<u32>,
    /// In seconds from 1970.
    pub(crate) unavailable_after: Option<i64>,
}

/// Names the archive record that has a page's body.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Archived {
    pub(crate) time: SystemTime,
    pub(crate) payload_digest: [u8; 32],
}

impl Memo {
    /// A page that has none, or another program's, gets the default.
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }
}
