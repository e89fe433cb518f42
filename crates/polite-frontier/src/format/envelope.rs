//! What every stored value is wrapped in: its format, a checksum, and compression where it pays.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::key::Key;
use super::upgrade;
use crate::error::Result;

// The byte after the value says which format wrote it, and whether it is compressed.
const V1_PLAIN: u8 = 0;
const V1_ZSTD: u8 = 1;
const V2_PLAIN: u8 = 2;
const V2_ZSTD: u8 = 3;
const PLAIN: u8 = 4;
const ZSTD: u8 = 5;
/// Shorter values are not worth a try. A longer stated size is damage, and no reason to allocate.
const COMPRESSED: RangeInclusive<usize> = 384..=64 << 20;

thread_local! {
    // Making a context costs more than packing a chunk.
    static PACKER: RefCell<CCtx<'static>> = RefCell::default();
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::default();
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

/// `None` unless it saves a quarter. That leaves fingerprints plain, and each start reads them all.
fn pack(value: &[u8]) -> Option<Vec<u8>> {
    COMPRESSED.contains(&value.len()).then_some(())?;
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(value.len()));
    let size = PACKER.with_borrow_mut(|packer| packer.compress(&mut packed, value, 1)).ok()?;
    (size <= value.len() / 4 * 3).then_some(packed)
}

fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let size = usize::try_from(zstd_safe::get_frame_content_size(packed).ok()??).ok()?;
    let mut value = COMPRESSED.contains(&size).then(|| Vec::with_capacity(size))?;
    UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(&mut value, packed)).ok()?;
    Some(value)
}

pub(crate) fn seal(value: Vec<u8>) -> Vec<u8> {
    let (mut sealed, method) = pack(&value).map_or((value, PLAIN), |packed| (packed, ZSTD));
    sealed.reserve_exact(5);
    sealed.push(method);
    sealed.extend(checksum(&sealed));
    sealed
}

/// Checks a stored value, and gives it in the current format.
pub(crate) fn unseal(key: &Key, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
    let Some((body, _)) = sealed.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum) else {
        return Err(key.damaged("its checksum is wrong"));
    };
    let (method, value) = match body.split_last() {
        Some((&method @ (PLAIN | V1_PLAIN | V2_PLAIN), value)) => {
            sealed.truncate(value.len());
            (method, sealed)
        }
        Some((&method @ (ZSTD | V1_ZSTD | V2_ZSTD), packed)) => {
            (method, unpack(packed).ok_or_else(|| key.damaged("it cannot be decompressed"))?)
        }
        _ => return Err(key.damaged("its envelope is malformed")),
    };
    match method {
        V1_PLAIN | V1_ZSTD => upgrade::from_v1(key, value).map_err(|error| key.damaged(error)),
        V2_PLAIN | V2_ZSTD => Ok(upgrade::from_v2(key, value)),
        _ => Ok(value),
    }
}

/// Seals bytes as format 1 would, so that the fuzzer reaches the upgrade.
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn seal_as_v1(value: &[u8]) -> Vec<u8> {
    let body = [value, &[V1_PLAIN]].concat();
    [&body[..], &checksum(&body)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_whole_and_repetitive_ones_shrink() {
        for length in [0, 383, 384, 100_000] {
            let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect();
            for (value, shrinks) in [(noise, false), (vec![7; length], length >= 384)] {
                let sealed = seal(value.clone());
                assert_eq!(sealed.len() < length, shrinks);
                assert_eq!(unseal(&Key::seed(), sealed).unwrap(), value);
            }
        }
    }

    #[test]
    fn a_broken_frame_under_a_right_checksum_is_damage() {
        let packed = pack(&[7; 1000]).unwrap();
        let claims_an_exabyte = [&packed[..4], &[0xe0], &(1_u64 << 60).to_le_bytes()].concat();
        for frame in [&packed[..packed.len() - 1], &claims_an_exabyte, &[]] {
            let body = [frame, &[ZSTD]].concat();
            let error = unseal(&Key::seed(), [&body[..], &checksum(&body)].concat()).unwrap_err();
            assert_eq!(error.kind(), crate::error::ErrorKind::Damaged);
        }
    }
}
