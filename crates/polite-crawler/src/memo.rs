//! What the crawler saves with a page for its revisit.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// Part of the stored format: fields keep their order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Memo {
    pub(crate) archived: Option<Archived>,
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
