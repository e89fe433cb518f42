//! Writing records down.

mod date;
mod files;
mod gzip_member;
mod json_lines;
mod line_writer;
mod request_log;
mod unsynced;
mod warc;
mod warc_record;

pub(crate) use files::{Files, Whole, measure};
pub use json_lines::{JsonLines, line_of};
pub use line_writer::append_json_line;
pub use request_log::RequestLog;
pub(crate) use unsynced::naming;
pub use warc::Warc;
pub(crate) use warc_record::prepare_warc_records;
