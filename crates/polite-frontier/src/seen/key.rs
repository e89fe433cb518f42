//! What a host keeps a mark for. Most marks are of URLs, and the others are counts that are saved along with them.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::Lineage;

/// The first five hold the [`fingerprint`](super::fingerprint) of a URL.
#[derive(Clone, Copy)]
pub(crate) enum MarkKey {
    /// Where the URL stands.
    Url(u64),
    /// 1 if it is a redirect that sets cookies.
    CookieGate(u64),
    /// What was last claimed of its change: a hash of the time, and whether a visit is owed for it.
    Claim(u64),
    /// The depth that it was fetched with, if its links depend on that.
    Depth(u64),
    /// How many queries this path has had.
    Queries(u64),
    /// 1 if a tracked request with this number has come.
    Id(u64),
    /// 1 if the host has given a page with this digest.
    Digest(u64),
    /// The sum of its branches' waste.
    HostWaste,
    BranchWaste(u32),
    /// How many pages a barren branch has had at one level.
    Probes(Lineage),
    /// 1 if an operator has said that the host has no trap.
    Trusted,
}

impl MarkKey {
    /// This is part of the stored format.
    pub(crate) fn fingerprint(self, seed: u64) -> u64 {
        let hash = |kind: u64, number: u64| {
            xxh3_64_with_seed([kind.to_le_bytes(), number.to_le_bytes()].as_flattened(), seed)
        };
        match self {
            Self::Url(url) => url,
            Self::CookieGate(url) => url.rotate_left(1),
            Self::Claim(url) => url.rotate_left(2),
            Self::Depth(url) => url.rotate_left(3),
            Self::Queries(path) => !path,
            Self::Id(id) => xxh3_64_with_seed(&id.to_le_bytes(), seed),
            Self::Digest(digest) => hash(0, digest),
            Self::HostWaste => hash(1, 0),
            Self::BranchWaste(branch) => hash(2, branch.into()),
            Self::Probes(Lineage { branch, repeats }) => hash(3, u64::from(branch) << 8 | u64::from(repeats)),
            Self::Trusted => hash(4, 0),
        }
    }
}
