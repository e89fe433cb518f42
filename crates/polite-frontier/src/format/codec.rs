//! Values as bytes, in postcard's encoding, and runs of them.

use serde::Serialize;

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

/// A chunk is a run of frames, each a length and an encoded entry.
pub(crate) fn push_frame(chunk: &mut Vec<u8>, entry: &[u8]) {
    append(chunk, &serde_bytes::Bytes::new(entry));
}

/// The first frame's entry, and the rest of the chunk.
pub(crate) fn split_frame(chunk: &[u8]) -> Option<(&[u8], &[u8])> {
    postcard::take_from_bytes(chunk).ok()
}

pub(crate) fn frames(mut chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (entry, rest) = split_frame(chunk)?;
        chunk = rest;
        Some(entry)
    })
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
