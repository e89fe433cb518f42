//! Undoing a `Content-Encoding`, up to a limit, so that a bomb costs no more than a large page.

use std::io::{self, Read};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use super::exchange::{Ending, Exchange};
use crate::budget::Claim;

/// RFC 9659 lets a zstd body ask for no more than 8 MiB of window.
const ZSTD_WINDOW_LOG: u32 = 23;
const MOST_CODINGS: usize = 3;
/// Most pages are no more than this many times as large as they came.
const USUAL_RATIO: usize = 6;

pub(crate) struct Body {
    pub(crate) bytes: Bytes,
    pub(crate) is_truncated: bool,
    /// Why decompression stopped early.
    pub(crate) damage: Option<String>,
}

/// The memory that it takes is added to `claim`.
pub(crate) async fn decode_body(exchange: &Exchange, limit: usize, claim: &mut Claim) -> Body {
    let headers = exchange.response.headers.get_all(CONTENT_ENCODING);
    let codings: Vec<&str> =
        headers.iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(',')).collect();
    decode(&exchange.raw_body, exchange.ending == Ending::OverLimit, &codings, limit, claim).await
}

async fn decode(raw: &Bytes, is_truncated: bool, codings: &[&str], limit: usize, claim: &mut Claim) -> Body {
    let mut body = Body { bytes: raw.clone(), is_truncated, damage: None };
    if raw.is_empty() {
        return body;
    }
    for coding in codings.iter().rev().take(MOST_CODINGS) {
        let (coding, mut output) = (coding.trim().to_ascii_lowercase(), Vec::new());
        // Browsers too ignore a coding that they do not know, such as `none` or `utf-8`.
        let Some(decoder) = decoder(&coding, &body.bytes) else { continue };
        let first_guess = body.bytes.len().saturating_mul(USUAL_RATIO);
        let read =
            async { inflate(decoder?, &mut output, (first_guess, limit.saturating_add(1)), claim).await }
                .await;
        if let (Err(error), false) = (read, body.is_truncated) {
            body.damage = Some(format!("the body is not valid {coding}: {error}"));
        }
        body.is_truncated |= output.len() > limit;
        output.truncate(limit);
        body.bytes = output.into();
    }
    body
}

type Decoder<'a> = Box<dyn Read + Send + 'a>;

fn decoder<'a>(coding: &str, input: &'a [u8]) -> Option<io::Result<Decoder<'a>>> {
    Some(match coding {
        "gzip" | "x-gzip" => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input))),
        "deflate" => Ok(Box::new(flate2::bufread::ZlibDecoder::new(input))),
        "br" => Ok(Box::new(brotli_decompressor::Decompressor::new(input, 4096))),
        "zstd" => zstd::Decoder::with_buffer(input)
            .and_then(|mut it| it.window_log_max(ZSTD_WINDOW_LOG).map(|()| Box::new(it) as _)),
        _ => return None,
    })
}

/// Reads up to `most` bytes in steps that double, and claims the memory for each step first.
async fn inflate(
    mut decoder: Decoder<'_>,
    output: &mut Vec<u8>,
    (first_step, most): (usize, usize),
    claim: &mut Claim,
) -> io::Result<()> {
    loop {
        let step = output.len().max(first_step).min(most - output.len());
        claim.grow(step).await;
        output.reserve_exact(step);
        let read = decoder.by_ref().take(step as u64).read_to_end(output)?;
        if read < step || output.len() == most {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::budget::Budget;

    fn decode(raw: &Bytes, is_truncated: bool, codings: &[&str], limit: usize) -> Body {
        let mut claim = Budget::new(0).claim();
        let body = super::decode(raw, is_truncated, codings, limit, &mut claim).now_or_never().unwrap();
        assert!(claim.bytes() >= body.bytes.len());
        body
    }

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
