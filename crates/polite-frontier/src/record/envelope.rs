//! What every stored value is wrapped in: a checksum, and compression where it pays.

use xxhash_rust::xxh3::xxh3_64;

use super::Key;
use crate::error::Result;

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// Shorter values have too little repetition to be worth a try.
const SHORTEST_COMPRESSED: usize = 128;
/// LZ4 cannot shrink anything further, so a larger stated size is damage and not a reason to allocate.
const BEST_RATIO: usize = 256;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

pub(crate) fn seal(value: Vec<u8>) -> Vec<u8> {
    let packed = (value.len() >= SHORTEST_COMPRESSED).then(|| lz4_flex::block::compress_prepend_size(&value));
    let (mut sealed, method) =
        packed.filter(|packed| packed.len() < value.len()).map_or((value, PLAIN), |it| (it, LZ4));
    sealed.reserve_exact(5);
    sealed.push(method);
    sealed.extend(checksum(&sealed));
    sealed
}

pub(crate) fn unseal(key: &Key, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
    let Some((body, _)) = sealed.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum) else {
        return Err(key.damaged("its checksum is wrong"));
    };
    match body.split_last() {
        Some((&PLAIN, value)) => {
            sealed.truncate(value.len());
            Ok(sealed)
        }
        Some((&LZ4, packed))
            if lz4_flex::block::uncompressed_size(packed)
                .is_ok_and(|it| it.0 / BEST_RATIO < packed.len()) =>
        {
            lz4_flex::block::decompress_size_prepended(packed).map_err(|error| key.damaged(error))
        }
        _ => Err(key.damaged("its envelope is malformed")),
    }
}
