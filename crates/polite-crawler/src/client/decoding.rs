//! Undoing a `Content-Encoding`, up to a limit, so that a bomb costs no more than a large page.

use std::io::{self, Read};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use super::{Ending, Exchange};

/// RFC 9659 lets a zstd body ask for no more than 8 MiB of window.
const ZSTD_WINDOW_LOG: u32 = 23;
const MOST_CODINGS: usize = 3;

pub(crate) struct Body {
    pub(crate) bytes: Bytes,
    pub(crate) is_truncated: bool,
    /// Why decompression stopped early.
    pub(crate) damage: Option<String>,
}

impl Exchange {
    pub(crate) fn body(&self, limit: usize) -> Body {
        let headers = self.response.headers.get_all(CONTENT_ENCODING);
        let codings: Vec<&str> =
            headers.iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(',')).collect();
        decode(&self.raw_body, self.ending == Ending::OverLimit, &codings, limit)
    }
}

fn decode(raw: &Bytes, is_truncated: bool, codings: &[&str], limit: usize) -> Body {
    let mut body = Body { bytes: raw.clone(), is_truncated, damage: None };
    for coding in codings.iter().rev().take(MOST_CODINGS).filter(|_| !raw.is_empty()) {
        let (coding, input, mut output) = (coding.trim().to_ascii_lowercase(), &body.bytes[..], Vec::new());
        let decoder: io::Result<Box<dyn Read>> = match coding.as_str() {
            "gzip" | "x-gzip" => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input))),
            "deflate" => Ok(Box::new(flate2::bufread::ZlibDecoder::new(input))),
            "br" => Ok(Box::new(brotli_decompressor::Decompressor::new(input, 4096))),
            "zstd" => zstd::Decoder::with_buffer(input)
                .and_then(|mut it| it.window_log_max(ZSTD_WINDOW_LOG).map(|()| Box::new(it) as _)),
            // Browsers too ignore a coding that they do not know, such as `none` or `utf-8`.
            _ => continue,
        };
        let read = decoder
            .and_then(|decoder| decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut output));
        if let (Err(error), false) = (read, body.is_truncated) {
            body.damage = Some(format!("the body is not valid {coding}: {error}"));
        }
        body.is_truncated |= output.len() > limit;
        output.truncate(limit);
        body.bytes = output.into();
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compress(coding: &str, plain: &[u8]) -> Bytes {
        let mut packed = Vec::new();
        match coding {
            "GZip" => {
                flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed)
            }
            "br" => brotli::CompressorReader::new(plain, 4096, 1, 20).read_to_end(&mut packed),
            _ => zstd::stream::read::Encoder::new(plain, 1).unwrap().read_to_end(&mut packed),
        }
        .unwrap();
        packed.into()
    }

    #[test]
    fn each_coding_is_undone_up_to_the_limit_and_damage_is_named() {
        for coding in ["GZip", "br", "zstd"] {
            let packed = compress(coding, &[b'x'; 100_000]);
            let whole = decode(&packed, false, &[coding], 100_000);
            assert_eq!((whole.bytes.len(), whole.is_truncated, whole.damage), (100_000, false, None));
            let bomb = decode(&packed, false, &[coding], 99_999);
            assert_eq!((bomb.bytes.len(), bomb.is_truncated, bomb.damage), (99_999, true, None));
            assert!(
                decode(&packed.slice(..packed.len() / 2), false, &[coding], 100_000).damage.is_some(),
                "{coding}"
            );
        }
        assert_eq!(
            decode(&compress("br", &compress("GZip", b"page")), false, &["gzip", " br", "none"], 100).bytes,
            "page"
        );
    }
}
