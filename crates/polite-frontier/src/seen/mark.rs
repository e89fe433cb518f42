//! A URL's 64-bit fingerprint, and the mark that says where the URL stands.

use std::ops::{Range, RangeInclusive};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::{Entry, Fate, Site};

/// A fingerprint, its mark and a [`ChunkHint`], as they are also stored. Bytes, so that nothing is lost to alignment.
pub(crate) type Slot = [u8; 14];
/// The blocks of a small host leave the hints out.
const WITHOUT_A_HINT: usize = 12;

pub(crate) const SLICES: usize = 256;

/// The fingerprints that share a top byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slice(pub(crate) u8);

impl Slice {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map(Self)
    }

    pub(crate) fn of(fingerprint: u64) -> Self {
        Self(fingerprint.to_be_bytes()[0])
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    pub(super) fn range(self) -> RangeInclusive<u64> {
        let start = u64::from(self.0) << 56;
        start..=start | u64::MAX >> 8
    }
}

/// Says which chunks of a long lane probably have a URL's entry, so that those are searched first. The default names none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ChunkHint(u16);

impl ChunkHint {
    pub(crate) fn of(chunk: u32) -> Self {
        Self((chunk % u32::from(u16::MAX)) as u16 + 1)
    }

    pub(crate) fn chunks_among(self, chunks: Range<u32>) -> impl Iterator<Item = u32> {
        chunks.filter(move |&chunk| Self::of(chunk) == self)
    }
}

pub(crate) fn fingerprint(seed: u64, site: Site, path: &str) -> u64 {
    xxh3_64_with_seed(path.as_bytes(), seed ^ (u64::from(site.port) << 1 | u64::from(site.tls)))
}

/// What decides how soon a queued URL is fetched, and how far its links are followed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rank {
    pub(crate) priority: i8,
    /// [`Rank::DEEPEST`] stands for any depth from there on.
    depth: u32,
}

impl Rank {
    const DEEPEST: u32 = (1 << 20) - 1;
    const WORST: Self = Self { priority: i8::MIN, depth: Self::DEEPEST };

    pub(crate) fn of(entry: &Entry<'_>) -> Self {
        Self { priority: entry.priority, depth: entry.depth.min(Self::DEEPEST) }
    }

    pub(crate) fn best(self, other: Self) -> Self {
        Self { priority: self.priority.max(other.priority), depth: self.depth.min(other.depth) }
    }

    /// `entry`, with whatever is better in this rank.
    pub(crate) fn improve<'a>(self, entry: Entry<'a>) -> Entry<'a> {
        let depth = if self.depth < Self::DEEPEST { entry.depth.min(self.depth) } else { entry.depth };
        Entry { priority: entry.priority.max(self.priority), depth, ..entry }
    }
}

/// Three bits of kind, and a number: the rank of a queued URL, the generation of any other, or a count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark(pub(crate) u32);

impl Mark {
    /// A URL that was never added, but to which a fetched one reduces by `Clean-param`.
    pub(crate) const ALIAS: Self = Self(6);
    const SET_ASIDE: u32 = 7;
    /// Format 1 has a queued URL's generation in place of its rank.
    const HAS_A_RANK: u32 = 1 << 31;

    /// The URL's newest entry is this one, and has this fate.
    pub(crate) fn of(fate: Fate, entry: &Entry<'_>) -> Self {
        match fate {
            Fate::Queued => Self::queued(Rank::of(entry)),
            Fate::SetAside => Self(entry.generation << 3 | Self::SET_ASIDE),
            _ => Self(entry.generation << 3 | fate as u32),
        }
    }

    pub(crate) fn queued(rank: Rank) -> Self {
        Self(Self::HAS_A_RANK | u32::from(rank.priority as u8) << 23 | rank.depth << 3 | Fate::Queued as u32)
    }

    /// For a queued URL.
    pub(crate) fn rank(self) -> Rank {
        if self.0 & Self::HAS_A_RANK == 0 {
            return Rank::WORST;
        }
        Rank { priority: (self.0 >> 23) as i8, depth: self.number() & Rank::DEEPEST }
    }

    /// A count, such as of a path's queries. It is kept under a fingerprint of no URL, so its kind is never read.
    pub(crate) fn tally(count: u32) -> Self {
        Self(count << 3 | 7)
    }

    pub(crate) fn fate(self) -> Option<Fate> {
        match self.0 & 7 {
            Self::SET_ASIDE => Some(Fate::SetAside),
            _ if self == Self::ALIAS => None,
            kind => Some(Fate::ALL[kind as usize]),
        }
    }

    /// The mark of a URL that is set aside cannot be told from a count.
    pub(crate) fn is_surely_of_a_url(self) -> bool {
        self.fate().is_some_and(|fate| fate != Fate::SetAside)
    }

    pub(crate) fn number(self) -> u32 {
        self.0 >> 3
    }
}

pub(super) fn slot(fingerprint: u64, mark: Mark, hint: ChunkHint) -> Slot {
    let mut slot = Slot::default();
    slot[..8].copy_from_slice(&fingerprint.to_le_bytes());
    slot[8..WITHOUT_A_HINT].copy_from_slice(&mark.0.to_le_bytes());
    slot[WITHOUT_A_HINT..].copy_from_slice(&hint.0.to_le_bytes());
    slot
}

fn stored_size(has_hints: bool) -> usize {
    if has_hints { size_of::<Slot>() } else { WITHOUT_A_HINT }
}

pub(super) fn encode_block(slots: &[Slot], has_hints: bool) -> Vec<u8> {
    let mut block = Vec::with_capacity(slots.len() * stored_size(has_hints));
    slots.iter().for_each(|slot| block.extend_from_slice(&slot[..stored_size(has_hints)]));
    block
}

/// `None` if it has the wrong length.
pub(crate) fn decode_block(block: &[u8], has_hints: bool) -> Option<Vec<Slot>> {
    let stored = block.chunks_exact(stored_size(has_hints));
    let widen = |stored: &[u8]| {
        let mut slot = Slot::default();
        slot[..stored.len()].copy_from_slice(stored);
        slot
    };
    stored.remainder().is_empty().then(|| stored.map(widen).collect())
}

pub(super) fn hint_of(&[.., a, b]: &Slot) -> ChunkHint {
    ChunkHint(u16::from_le_bytes([a, b]))
}

pub(super) fn fingerprint_of(&[a, b, c, d, e, f, g, h, ..]: &Slot) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}

pub(super) fn mark_of(&[.., a, b, c, d, _, _]: &Slot) -> Mark {
    Mark(u32::from_le_bytes([a, b, c, d]))
}

pub(crate) fn split(slot: &Slot) -> (u64, Mark) {
    (fingerprint_of(slot), mark_of(slot))
}
