//! The stored format. No type outside this module is serialised.
//!
//! Each value says in its envelope which format wrote it. One of an earlier format is upgraded as it is
//! read, so the rest of the crate sees only the current types.
//!
//! # Format 3
//!
//! A key is a partition as two big-endian bytes, a kind, and the rest. A host's partition is a hash of its last
//! two labels, or three under such names as `co.uk`, or of its whole address, modulo 1,024. The public suffix list
//! would be more exact, but it changes, and two nodes that disagreed would both crawl a host. Records of the whole
//! crawl are in partition 1,024.
//!
//! | kind | rest of the key | value |
//! |---|---|---|
//! | 1 host | name | Origins, pace, orders, lanes and counts, as of a commit. |
//! | 2 seen | name, block | Up to 1,024 fingerprints of 8 bytes, each with 4 for its URL's fate and rank, or for a count such as a trap's. A later block overrides. |
//! | 3 chunk | name, lane, number | Up to about 16 KiB of a lane's entries: path, depth, data, outcome, time, validators, memo and history of change. |
//! | 4 robots | name, origin | The last good robots.txt, as served. |
//! | 5 seed | | Seeds the fingerprints. |
//! | 6 politeness | | The agent and the pace settings. |
//! | 7 note | number | The caller's bytes. The crawler's start with `polite-crawler 1`, and the command's settings with `frontier options 1`. |
//! | 8 journal | writer, commit, part | A header with the clocks, then about 16 KiB of changes to hosts. |
//! | 9 inbox | number | Up to about 64 KiB of what has arrived for a partition's cold hosts. |
//! | 10 limits | | In a cluster, the first node's revisit interval and page limits. |
//! | 11 cold | partition | Which of its hosts are not cold, and the figures, due times and clock of those that are. |
//! | 12 terms | | The purposes, the path of the blocklist and the settings of sites. |
//! | 13 seen slice | name, top byte, block | As 2, for a host of over 65,536 marks. Each mark has 2 more bytes, which hint at its URL's chunk. |
//!
//! Values are postcard, then zstd where that saves a quarter, then a byte that says which and of what format, and 4
//! bytes of XXH3. The earlier formats have the same keys. The types are in `src/format` of `polite-frontier`. Changing one needs a
//! new format and a conversion, which the fixtures in `tests/fixtures` enforce.
//!
//! In a log, each put, delete, end of a commit and end of a segment is a frame: 2 bytes of magic, 4 of a checksum that covers
//! its place too, its kind, the lengths of its key and value in 2 and 4 bytes, and then those.

pub(crate) mod codec;
pub(crate) mod cold;
pub(crate) mod current;
pub(crate) mod envelope;
pub(crate) mod key;
mod upgrade;
mod v1;

/// The format that this release writes.
pub(crate) const FORMAT: u32 = 3;
