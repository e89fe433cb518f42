//! What the crawler saves with a page for its revisit, for a wider scope and for its duplicates.

use std::time::SystemTime;

use robots_policy::Usage;
use serde::{Deserialize, Serialize};

use crate::read::view::ViewDigest;
use crate::scope::omissions::Coverage;

/// Part of the stored format: fields keep their order.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Memo {
    pub(crate) archived: Option<Archived>,
    pub(crate) last_answer: Option<LastAnswer>,
    /// Format 2 ends before this.
    pub(crate) reading: Reading,
    pub(crate) sight: Sight,
}

/// What a reader got of a page when its body last came, and what that said of its uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sight {
    pub(crate) view: Option<ViewDigest>,
    pub(crate) usage: Usage,
    pub(crate) was_withheld: bool,
}

/// What was found in a page when its body last came.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub(crate) coverage: Coverage,
    pub(crate) title: Option<String>,
    pub(crate) redirect: Option<String>,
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
        let Ok(((archived, last_answer), rest)) = postcard::take_from_bytes(bytes) else {
            return Self::default();
        };
        let (reading, rest) = postcard::take_from_bytes(rest).unwrap_or_default();
        Self { archived, last_answer, reading, sight: postcard::from_bytes(rest).unwrap_or_default() }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }
}
