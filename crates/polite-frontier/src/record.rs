//! The stored format. `docs/storage.md` describes it, and `tests/fixtures` holds it to its word.
//!
//! Every type that derives `Serialize` in this crate is part of it: postcard writes fields and variants
//! by position, so reordering one needs a new [`FORMAT`] and a migration.

mod entry;
mod envelope;
mod journal;
mod key;

pub(crate) use entry::{Entry, Fate, Kind, LaneKey, Millis, frames, push_frame, split_frame};
pub(crate) use envelope::{seal, unseal};
pub(crate) use journal::{Header, Op};
pub(crate) use key::{Key, PARTITIONS, Partition};
use serde::{Deserialize, Serialize};

use crate::error::Result;

pub(crate) const FORMAT: u32 = 1;

pub(crate) fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    // Writing to a `Vec` fails only for sequences of unknown length, and no record has one.
    let written = postcard::serialize_with_flavor(value, Appender(out));
    debug_assert!(written.is_ok());
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    append(&mut out, value);
    out
}

/// Takes one value off the front of the record under `key`.
pub(crate) fn take<'a, T: Deserialize<'a>>(key: &Key, bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|error| key.damaged(error))?;
    *bytes = rest;
    Ok(value)
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(key: &Key, mut bytes: &'a [u8]) -> Result<T> {
    take(key, &mut bytes)
}

/// Unlike postcard's own flavours, this borrows its buffer and copies slices whole.
struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            [] => {}
            [byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
