//! Writing records down.

mod date;
mod gzip_member;
mod json_lines;
mod warc;
mod warc_record;

pub use json_lines::JsonLines;
pub use warc::Warc;
pub(crate) use warc_record::prepare_warc_records;
