#![doc = include_str!("../README.md")]

mod access;
mod agent;
mod clean_param;

mod dialect;
mod header;
mod lint;
mod matcher;
mod page;
mod parse;
mod rules;
mod source;
mod spelling;
mod syntax;
mod tdm_file;
mod timestamp;
mod usage;
mod usage_lines;
mod values;

pub use access::{Access, Answer, Failure, Standing};
pub use agent::{Agent, InvalidAgent};
pub use clean_param::Reduced;
pub use dialect::{Dialect, UnknownDialect};
pub use lint::{Finding, Severity, lint, lint_listed_urls};
pub use matcher::Verdict;
pub use page::{PageDirectives, rel_forbids_following};
pub use rules::Rules;
pub use source::{Source, printable};
pub use tdm_file::TdmFile;
pub use timestamp::Timestamp;
pub use usage::{Purpose, Usage, UsageSource};
pub use values::VisitTime;
