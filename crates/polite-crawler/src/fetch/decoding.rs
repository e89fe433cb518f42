//! Undoing a `Content-Encoding`, up to a limit, so that a bomb costs no more than a large page.

use std::io::{self, Read};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use super::budget::Claim;
use super::exchange::{Ending, Exchange};
use super::gunzip::Gunzip;
use super::limit::Limit;

/// RFC 9659 lets a zstd body ask for no more than 8 MiB of window.
const ZSTD_WINDOW_LOG: u32 = 23;
/// How a stream starts that RFC 7932 forbids, and for which the decoder would take up to 1 GiB.
const BROTLI_LARGE_WINDOW: u8 = 0x11;
const MOST_CODINGS: usize = 3;
/// Most pages are no more than this many times as large as they came.
const USUAL_RATIO: usize = 6;

pub(crate) struct Body {
    pub(crate) bytes: Bytes,
    pub(crate) is_truncated: bool,
    /// Why it is not whole.
    pub(crate) damage: Option<String>,
}

fn codings(exchange: &Exchange) -> Vec<&str> {
    let headers = exchange.response.headers.get_all(CONTENT_ENCODING).iter();
    headers.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(',')).collect()
}

/// Reads a whole body of any size, decompressed. The flag says whether it was compressed.
pub(crate) fn decode_as_a_stream(exchange: &Exchange) -> io::Result<(Decoder<'_>, bool)> {
    let mut stream: Decoder<'_> = match &exchange.spooled {
        Some(spooled) => Box::new(spooled.reader()?),
        None => Box::new(&exchange.raw_body[..]),
    };
    let mut was_compressed = false;
    for coding in codings(exchange).iter().rev().take(MOST_CODINGS) {
        let mut input = io::BufReader::new(stream);
        let start = io::BufRead::fill_buf(&mut input)?;
        stream = match coding.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" if start.starts_with(&[0x1f, 0x8b]) => {
                Box::new(flate2::bufread::MultiGzDecoder::new(input))
            }
            "deflate" if has_zlib_header(start) => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(input)),
            "br" if start.first().is_some_and(|first| first & 0x7f != BROTLI_LARGE_WINDOW) => {
                Box::new(brotli_decompressor::Decompressor::new(input, 4096))
            }
            "zstd" => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            _ => {
                stream = Box::new(input);
                continue;
            }
        };
        was_compressed = true;
    }
    Ok((stream, was_compressed))
}

/// The memory that it takes is added to `claim`.
pub(crate) async fn decode_body(exchange: &Exchange, limit: Limit, claim: &mut Claim) -> Body {
    let (codings, bytes) = (codings(exchange), exchange.raw_body.clone());
    let damage = match &exchange.ending {
        Ending::Whole if exchange.spooled.is_none() => None,
        Ending::Whole | Ending::OverLimit => Some(cut_off(bytes.len())),
        Ending::BrokeOff(why) | Ending::TimedOut(why) | Ending::Stopped(why) => Some(why.clone()),
    };
    decode(Body { bytes, is_truncated: damage.is_some(), damage }, &codings, limit, claim).await
}

pub(crate) fn cut_off(limit: usize) -> String {
    format!("the body is over the limit of {limit} bytes, and was cut off")
}

/// Undoes `codings`, the last first.
pub(crate) async fn decode(mut body: Body, codings: &[&str], limit: Limit, claim: &mut Claim) -> Body {
    let mut undone = 0;
    for coding in codings.iter().rev().map(|coding| coding.trim().to_ascii_lowercase()) {
        if body.bytes.is_empty() {
            break;
        }
        // Browsers too ignore a coding that they do not know, such as `none` or `utf-8`.
        let Some(decoder) = decoder(&coding, &body.bytes) else { continue };
        if undone == MOST_CODINGS {
            body.damage.get_or_insert_with(|| format!("the body has over {MOST_CODINGS} codings"));
            break;
        }
        undone += 1;
        let (mut output, mut limit) = (Vec::new(), limit);
        let first_step = body.bytes.len().saturating_mul(USUAL_RATIO);
        let read = async { inflate(decoder?, &mut output, first_step, &mut limit, claim).await }.await;
        if output.len() > limit.usual {
            output.truncate(limit.usual);
            (body.is_truncated, body.damage) = (true, Some(cut_off(limit.usual)));
        } else if let (Err(error), None) = (read, &body.damage) {
            body.damage = Some(format!("the body is not valid {coding}: {error}"));
            // Most likely the coding was never applied, so the body is of more use as it is.
            if output.is_empty() {
                break;
            }
        }
        body.bytes = output.into();
    }
    body
}

pub(crate) type Decoder<'a> = Box<dyn Read + Send + 'a>;

/// Each ignores what follows a whole stream, as browsers do.
fn decoder<'a>(coding: &str, input: &'a [u8]) -> Option<io::Result<Decoder<'a>>> {
    Some(match coding {
        "gzip" | "x-gzip" => Ok(Box::new(Gunzip::new(input))),
        "deflate" if has_zlib_header(input) => Ok(Box::new(flate2::bufread::ZlibDecoder::new(input))),
        "deflate" => Ok(Box::new(flate2::bufread::DeflateDecoder::new(input))),
        "br" if input.first().is_some_and(|first| first & 0x7f == BROTLI_LARGE_WINDOW) => {
            Err(io::Error::other("it asks for a window of over 16 MiB"))
        }
        "br" => Ok(Box::new(brotli_decompressor::Decompressor::new(input, 4096))),
        "zstd" => zstd::Decoder::with_buffer(whole_zstd_frames(input))
            .and_then(|mut it| it.window_log_max(ZSTD_WINDOW_LOG).map(|()| Box::new(it) as _)),
        _ => return None,
    })
}

/// By RFC 1950: the method is 8, and the first two bytes are a multiple of 31.
fn has_zlib_header(input: &[u8]) -> bool {
    matches!(*input, [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

/// The input less anything after its last frame. A frame that is damaged stays, so that it is reported.
fn whole_zstd_frames(input: &[u8]) -> &[u8] {
    let mut end = 0;
    while let Ok(size @ 1..) = zstd::zstd_safe::find_frame_compressed_size(&input[end..]) {
        end += size;
    }
    let is_damaged = end == 0 || input[end..].starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes());
    if is_damaged { input } else { &input[..end] }
}

/// Reads to one byte past the limit in steps that double, and claims the memory for each step first.
async fn inflate(
    mut decoder: Decoder<'_>,
    output: &mut Vec<u8>,
    first_step: usize,
    limit: &mut Limit,
    claim: &mut Claim,
) -> io::Result<()> {
    while output.len() <= limit.usual || limit.raise(output) {
        let step = output.len().max(first_step).max(1).min(limit.usual.saturating_add(1) - output.len());
        claim.grow(step).await;
        output.reserve_exact(step);
        if decoder.by_ref().take(step as u64).read_to_end(output)? < step {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::fetch::budget::Budget;

    fn decode(raw: &Bytes, codings: &[&str], limit: usize) -> Body {
        let mut claim = Budget::new(0).claim();
        let body = Body { bytes: raw.clone(), is_truncated: false, damage: None };
        let body = super::decode(body, codings, Limit::of(limit), &mut claim).now_or_never().unwrap();
        assert!(claim.bytes() >= body.bytes.len() || body.bytes == raw);
        body
    }

    fn compress(coding: &str, plain: &[u8]) -> Bytes {
        let mut packed = Vec::new();
        match coding {
            "GZip" => {
                flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed)
            }
            "deflate" => {
                flate2::read::ZlibEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed)
            }
            "Deflate" => {
                flate2::read::DeflateEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut packed)
            }
            "br" => brotli::CompressorReader::new(plain, 4096, 1, 20).read_to_end(&mut packed),
            _ => zstd::stream::read::Encoder::new(plain, 1).unwrap().read_to_end(&mut packed),
        }
        .unwrap();
        packed.into()
    }

    #[test]
    fn a_body_that_lacks_its_codings_is_kept_as_it_is_and_has_an_error() {
        let once = compress("GZip", b"<p>Plain");
        for (raw, codings) in [
            (Bytes::from("<p>Plain"), &["gzip", "gzip"][..]),
            (Bytes::from("<p>Plain"), &["br", "zstd", "gzip"]),
            (once, &["gzip", "gzip"]),
        ] {
            let body = decode(&raw, codings, 1000);
            assert_eq!((&body.bytes[..], body.damage.is_some()), (&b"<p>Plain"[..], true), "{codings:?}");
        }
        let nothing = decode(&compress("GZip", b""), &["gzip", "gzip"], 1000);
        assert_eq!((nothing.bytes.len(), nothing.damage), (0, None));
    }

    #[test]
    fn what_would_cost_without_yielding_anything_is_refused() {
        let four_times = (0..4).fold(Bytes::from("page"), |body, _| compress("GZip", &body));
        for (raw, codings, why) in [
            (four_times, &["gzip"; 4][..], "over 3 codings"),
            (compress("GZip", b"").repeat(100_001).into(), &["gzip"], "over 100,000 members"),
            (Bytes::from_static(b"\x11\x1e\0\0\0"), &["br"], "window"),
        ] {
            assert!(decode(&raw, codings, 1000).damage.unwrap().contains(why), "{why}");
        }
    }

    #[test]
    fn any_codings_with_any_damage_end_within_the_limit() {
        let (names, mut random) = (["GZip", "br", "zstd", "deflate", "Deflate"], fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let plain = b"<a href=x>".repeat(random.usize(..40));
            let mut some = || (0..random.usize(..4)).map(|_| names[random.usize(..5)]).collect::<Vec<_>>();
            let (applied, others) = (some(), some());
            let packed = applied.iter().fold(Bytes::from(plain.clone()), |body, name| compress(name, &body));
            assert_eq!(decode(&packed, &applied, 1000).bytes, plain);

            let mut damaged = packed[..random.usize(..=packed.len())].to_vec();
            damaged
                .iter_mut()
                .filter(|_| fastrand::Rng::u8(&mut random, ..) < 8)
                .for_each(|byte| *byte ^= 0x55);
            for (claimed, limit) in [(&applied, 100), (&others, 0), (&others, 1000)] {
                let body = decode(&damaged.clone().into(), claimed, limit);
                assert!(body.bytes.len() <= limit.max(damaged.len()));
            }
        }
    }

    #[test]
    fn each_coding_is_undone_up_to_the_limit_and_damage_is_named() {
        for coding in ["GZip", "br", "zstd", "deflate", "Deflate"] {
            let packed = compress(coding, &[b'x'; 100_000]);
            let whole = decode(&packed, &[coding], 100_000);
            assert_eq!((whole.bytes.len(), whole.is_truncated, whole.damage), (100_000, false, None));
            let bomb = decode(&packed, &[coding], 99_999);
            assert_eq!(
                (bomb.bytes.len(), bomb.is_truncated, bomb.damage),
                (99_999, true, Some(cut_off(99_999)))
            );
            for junk in ["\n", "\0\0\0\0", "<!-- served in 0.1 s by a plug-in -->"] {
                let padded = decode(&[&packed, junk.as_bytes()].concat().into(), &[coding], 200_000);
                assert_eq!((padded.bytes.len(), padded.damage), (100_000, None), "{coding} {junk:?}");
            }
            assert!(
                decode(&packed.slice(..packed.len() / 2), &[coding], 100_000).damage.is_some(),
                "{coding}"
            );
        }
        assert_eq!(
            decode(&compress("br", &compress("GZip", b"page")), &["gzip", " br", "none"], 100).bytes,
            "page"
        );
    }
}
