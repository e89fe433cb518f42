//! Writing one gzip member, in which what is compressed already is only stored.

use std::cell::RefCell;
use std::io;

use flate2::{Compress, Compression, Crc, FlushCompress};

/// No name, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// Within a few percent of the default's size, in half the time.
const LEVEL: Compression = Compression::new(3);
/// Clearing a compressor costs more than so few bytes could save.
const SHORTEST_WORTH_COMPRESSING: usize = 1024;

thread_local! {
    // Making one costs more than compressing a page.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(LEVEL, false));
}

pub(super) fn write(out: &mut Vec<u8>, parts: &[&[u8]], may_shrink: bool) -> io::Result<()> {
    let (mut crc, length) = (Crc::new(), parts.iter().map(|part| part.len()).sum::<usize>());
    parts.iter().for_each(|part| crc.update(part));
    // Deflate's worst case is a few bytes more for each block.
    out.reserve(length + length / 8 + 128);
    out.extend(HEADER);
    if may_shrink && length >= SHORTEST_WORTH_COMPRESSING {
        COMPRESSOR.with_borrow_mut(|compressor| deflate(out, parts, compressor))?;
    } else {
        store(out, parts);
    }
    out.extend([crc.sum(), crc.amount()].map(u32::to_le_bytes).as_flattened());
    Ok(())
}

fn deflate(out: &mut Vec<u8>, parts: &[&[u8]], compressor: &mut Compress) -> io::Result<()> {
    compressor.reset();
    for mut part in parts.iter().copied() {
        while !part.is_empty() {
            let before = compressor.total_in();
            out.reserve(64);
            compressor.compress_vec(part, out, FlushCompress::None)?;
            part = &part[(compressor.total_in() - before) as usize..];
        }
    }
    while compressor.compress_vec(&[], out, FlushCompress::Finish)? != flate2::Status::StreamEnd {
        out.reserve(4096);
    }
    Ok(())
}

/// By RFC 1951, a stored block is a byte that says whether it is the last, its length, and that length's complement.
fn store(out: &mut Vec<u8>, parts: &[&[u8]]) {
    let mut blocks = parts.iter().flat_map(|part| part.chunks(u16::MAX.into())).peekable();
    while let Some(block) = blocks.next() {
        let length = block.len() as u16;
        out.push(blocks.peek().is_none().into());
        out.extend([length, !length].map(u16::to_le_bytes).as_flattened());
        out.extend_from_slice(block);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_member_reads_back_whole_whether_it_is_stored_or_compressed() {
        let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(200_000).collect();
        for (body, may_shrink) in
            [(&noise[..], true), (&noise, false), (&[7; 65_535], true), (&[7; 65_535], false), (&[], true)]
        {
            let (parts, mut member, mut read) = ([b"head", body, b"end"], Vec::new(), Vec::new());
            write(&mut member, &parts, may_shrink).unwrap();
            flate2::read::GzDecoder::new(&member[..]).read_to_end(&mut read).unwrap();
            assert!(read == parts.concat());
            assert_eq!(member.len() < body.len(), may_shrink && body.len() == 65_535);
        }
    }
}
