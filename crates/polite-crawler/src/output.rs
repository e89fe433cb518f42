//! Writing records down.

mod date;
mod json_lines;
mod warc;
mod warc_record;

pub use json_lines::JsonLines;
pub use warc::Warc;
