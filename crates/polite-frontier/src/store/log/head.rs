//! How far the log is known to reach. Without it, a tail that was cut off would look like a write that was torn.

use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::files::{Files, Name};
use crate::format::codec::encode;

/// The file has two slots, in a block each, and writes take turns between them. So one is always whole.
const SLOT: usize = 4096;
const SLOT_USED: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Counts its writes.
    version: u64,
    /// The numbers of the first and the last segment.
    pub(crate) first: u32,
    pub(crate) last: u32,
    /// The last segment has commits up to here at least.
    pub(crate) end: u32,
    /// The checksum of the index's files, if they were closed when the log ended here.
    pub(crate) index: Option<u64>,
}

impl Head {
    /// The newer of those that are whole.
    pub(crate) fn read(files: &mut impl Files) -> io::Result<Option<Self>> {
        let read_slot = |slot: &[u8]| {
            let (sum, body) = slot.get(..SLOT_USED)?.split_first_chunk()?;
            (xxh3_64(body).to_le_bytes() == *sum).then(|| postcard::from_bytes::<Self>(body).ok())?
        };
        Ok(files
            .read(Name::Head, 0, 2 * SLOT as u64)?
            .chunks(SLOT)
            .filter_map(read_slot)
            .max_by_key(|head| head.version))
    }

    /// Writes one slot, and syncs it.
    pub(super) fn save(&mut self, files: &mut impl Files) -> io::Result<()> {
        self.version += 1;
        let mut body = encode(self);
        body.resize(SLOT_USED - 8, 0);
        files.write(
            Name::Head,
            self.version % 2 * SLOT as u64,
            &[&xxh3_64(&body).to_le_bytes(), &body[..]].concat(),
        )?;
        files.sync(Name::Head)
    }

    /// For a change after which the older slot would mislead, were the newer one damaged.
    pub(crate) fn save_twice(&mut self, files: &mut impl Files) -> io::Result<()> {
        self.save(files).and_then(|()| self.save(files))
    }
}
