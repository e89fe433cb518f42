//! Reading gzip as browsers do.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;

pub(crate) const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Reads every member, and ignores whatever else follows the last.
pub(crate) struct Gunzip<'a>(GzDecoder<&'a [u8]>);

impl<'a> Gunzip<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self(GzDecoder::new(input))
    }
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, rest) = (self.0.read(buffer)?, *self.0.get_ref());
            if read > 0 || buffer.is_empty() || !rest.starts_with(&GZIP) {
                return Ok(read);
            }
            self.0 = GzDecoder::new(rest);
        }
    }
}
