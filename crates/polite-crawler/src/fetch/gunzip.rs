//! Reading gzip as browsers do.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;

pub(crate) const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Twice as many as a sitemap has entries. Each costs time to set up, even if it holds nothing.
const MOST_MEMBERS: usize = 100_000;

/// Reads every member, and ignores whatever else follows the last.
pub(crate) struct Gunzip<'a> {
    member: GzDecoder<&'a [u8]>,
    members_begun: usize,
}

impl<'a> Gunzip<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self { member: GzDecoder::new(input), members_begun: 1 }
    }
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, rest) = (self.member.read(buffer)?, *self.member.get_ref());
            if read > 0 || buffer.is_empty() || !rest.starts_with(&GZIP) {
                return Ok(read);
            }
            if self.members_begun == MOST_MEMBERS {
                return Err(io::Error::other("it has over 100,000 members"));
            }
            self.member = GzDecoder::new(rest);
            self.members_begun += 1;
        }
    }
}
