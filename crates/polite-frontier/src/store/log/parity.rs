//! A segment's parity: for each stripe of 16 blocks, one block that is their exclusive or.
//!
//! From it a repair works out any one block of a stripe, or the last 4 KiB of a segment. It is a help and no more: a
//! result counts only if the frames' own checksums agree.

use super::frame::{Stretch, sound_length, stretches};

pub(super) const BLOCK: usize = 4096;
pub(super) const STRIPE: usize = 16 * BLOCK;
/// Each try of a block reads the whole segment.
const MOST_TRIES: usize = 2000;

/// Where the parity has the byte at this offset of the segment.
fn position(offset: usize) -> usize {
    offset / STRIPE * BLOCK + offset % BLOCK
}

/// Adds bytes to some parity. `offset` is theirs, from the start of the first stripe that it covers.
pub(super) fn add(parity: &mut Vec<u8>, mut offset: usize, mut bytes: &[u8]) {
    parity.resize(parity.len().max((offset + bytes.len()).div_ceil(STRIPE) * BLOCK), 0);
    while !bytes.is_empty() {
        let part;
        (part, bytes) = bytes.split_at(bytes.len().min(BLOCK - offset % BLOCK));
        parity[position(offset)..].iter_mut().zip(part).for_each(|(sum, byte)| *sum ^= byte);
        offset += part.len();
    }
}

pub(crate) fn of(bytes: &[u8]) -> Vec<u8> {
    let mut parity = Vec::new();
    add(&mut parity, 0, bytes);
    parity
}

/// Mends as much of a segment as its parity can. It may leave bytes after the last frame.
pub(crate) fn mend(bytes: &mut Vec<u8>, segment: u32, mut parity: Vec<u8>) {
    let cut_at = bytes.len();
    bytes.resize(cut_at + BLOCK, 0);
    // What is left once the segment is added again is the difference between what it is and what it was.
    add(&mut parity, 0, bytes);
    let gaps = |bytes: &[u8]| -> Vec<_> {
        stretches(bytes, segment)
            .filter_map(|it| if let Stretch::Gap(gap) = it { Some(gap) } else { None })
            .collect()
    };
    let unreadable = |bytes: &[u8]| gaps(bytes).iter().map(ExactSizeIterator::len).sum::<usize>();
    let mut left = unreadable(bytes);
    let blocks = gaps(bytes)
        .into_iter()
        .flat_map(|gap| (gap.start / BLOCK * BLOCK..gap.end.min(cut_at)).step_by(BLOCK));
    for start in [cut_at].into_iter().chain(blocks.take(MOST_TRIES)) {
        let flip = |bytes: &mut [u8]| {
            (start..start + BLOCK).for_each(|offset| bytes[offset] ^= parity[position(offset)])
        };
        flip(bytes);
        match unreadable(bytes) {
            less if less < left => left = less,
            _ => flip(bytes),
        }
    }
    let (sound, is_sealed) = sound_length(bytes, segment);
    bytes.truncate(if is_sealed { sound } else { sound.max(cut_at) });
}
