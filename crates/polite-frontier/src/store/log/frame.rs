//! The frames that a segment is made of. Each can be found and checked without any other.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAGIC: [u8; 2] = [0xf7, 0x9c];
/// The magic, 4 bytes of checksum, the kind, and 2 and 4 bytes for the lengths of the key and the value.
pub(crate) const HEADER: usize = 13;
const CHECKED_FROM: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Frame<'a> {
    Put(&'a [u8], &'a [u8]),
    Delete(&'a [u8]),
    /// The frames since the last such one take effect, together.
    Commit,
    /// The segment ends here.
    Seal,
}

/// Where a frame is.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    pub(crate) segment: u32,
    pub(crate) offset: u32,
    pub(crate) length: u32,
}

/// It covers the frame's place too, so a frame that is quoted in a value, or written astray, does not pass.
fn checksum(checked: &[u8], segment: u32, offset: usize) -> [u8; 4] {
    (xxh3_64_with_seed(checked, u64::from(segment) << 32 | offset as u64) as u32).to_le_bytes()
}

impl<'a> Frame<'a> {
    /// Appends it to `bytes`, which are to be written at offset `start` of a segment.
    pub(super) fn append(self, bytes: &mut Vec<u8>, segment: u32, start: usize) -> Place {
        let (kind, key, value): (u8, &[u8], &[u8]) = match self {
            Self::Put(key, value) => (1, key, value),
            Self::Delete(key) => (2, key, &[]),
            Self::Commit => (3, &[], &[]),
            Self::Seal => (4, &[], &[]),
        };
        let (at, key_length, value_length) = (bytes.len(), key.len() as u16, value.len() as u32);
        for part in
            [&MAGIC[..], &[0; 4], &[kind], &key_length.to_le_bytes(), &value_length.to_le_bytes(), key, value]
        {
            bytes.extend_from_slice(part);
        }
        let sum = checksum(&bytes[at + CHECKED_FROM..], segment, start + at);
        bytes[at + MAGIC.len()..at + CHECKED_FROM].copy_from_slice(&sum);
        Place { segment, offset: (start + at) as u32, length: (bytes.len() - at) as u32 }
    }

    /// The frame at the start of `bytes`, which are from this offset of a segment, if it is whole.
    pub(crate) fn read(bytes: &'a [u8], segment: u32, offset: usize) -> Option<(Self, Place)> {
        let (header, rest) =
            bytes.split_first_chunk::<HEADER>().filter(|(header, _)| header.starts_with(&MAGIC))?;
        let [.., kind, k0, k1, v0, v1, v2, v3] = *header;
        let (key, rest) = rest.split_at_checked(u16::from_le_bytes([k0, k1]).into())?;
        let value = rest.get(..u32::from_le_bytes([v0, v1, v2, v3]) as usize)?;
        let frame = match kind {
            1 => Self::Put(key, value),
            2 => Self::Delete(key),
            3 => Self::Commit,
            4 => Self::Seal,
            _ => return None,
        };
        let length = HEADER + key.len() + value.len();
        let is_whole =
            header[MAGIC.len()..CHECKED_FROM] == checksum(&bytes[CHECKED_FROM..length], segment, offset);
        is_whole.then_some((frame, Place { segment, offset: offset as u32, length: length as u32 }))
    }
}

pub(crate) enum Stretch<'a> {
    Frame(Frame<'a>, Place),
    /// Bytes that are no frame.
    Gap(Range<usize>),
}

/// All of a segment, in order.
pub(crate) fn stretches(bytes: &[u8], segment: u32) -> impl Iterator<Item = Stretch<'_>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (offset, bytes.get(offset..).filter(|rest| !rest.is_empty())?);
        if let Some((frame, place)) = Frame::read(rest, segment, start) {
            offset += place.length as usize;
            return Some(Stretch::Frame(frame, place));
        }
        let mut candidates = memchr::memmem::find_iter(rest, &MAGIC).map(|at| start + at);
        offset =
            candidates.find(|&at| Frame::read(&bytes[at..], segment, at).is_some()).unwrap_or(bytes.len());
        Some(Stretch::Gap(start..offset))
    })
}

/// How many bytes at a segment's start are whole frames that end in a commit or a seal, and whether in a seal.
pub(crate) fn sound_length(bytes: &[u8], segment: u32) -> (usize, bool) {
    let (mut offset, mut sound) = (0, 0);
    while let Some((frame, place)) = Frame::read(&bytes[offset..], segment, offset) {
        offset += place.length as usize;
        match frame {
            Frame::Seal => return (offset, true),
            Frame::Commit => sound = offset,
            Frame::Put(..) | Frame::Delete(_) => {}
        }
    }
    (sound, false)
}
