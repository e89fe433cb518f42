//! TDMRep's file of reservations.

use serde_json::Value;

use crate::dialect::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::with_subject;
use crate::usage::{Usage, UsageSource};

/// A site's `/.well-known/tdmrep.json`. The default states nothing, as a missing file does.
///
/// ```
/// use robots_policy::{Purpose, TdmFile};
///
/// let file = TdmFile::parse(br#"[{"location": "/free/", "tdm-reservation": 0}, {"location": "/", "tdm-reservation": 1}]"#);
/// assert_eq!(["/free/a", "/b"].map(|url| file.usage(url).allows(Purpose::AiTrain)), [Some(true), Some(false)]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct TdmFile(Vec<(Matcher, Usage)>);

impl TdmFile {
    /// Where an origin has it.
    pub const PATH: &str = "/.well-known/tdmrep.json";
    /// How much of a file to download.
    pub const MAX_FILE_SIZE: usize = 256 << 10;

    /// Anything but an array of rules states nothing.
    pub fn parse(file: &[u8]) -> Self {
        let file = &file[..file.len().min(Self::MAX_FILE_SIZE)];
        let rules: Vec<Value> =
            serde_json::from_slice(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file))
                .unwrap_or_default();
        let read = |rule: &Value| {
            let (mut location, mut usage) = (MatcherBuilder::default(), Usage::default());
            location.add(rule["location"].as_str()?.trim().as_bytes(), true, 1, Dialect::Standard);
            usage.read_tdm_reservation(
                rule["tdm-reservation"].to_string().trim_matches('"'),
                UsageSource::TdmFile,
            );
            Some((location.build(), usage))
        };
        Self(rules.iter().filter_map(read).collect())
    }

    /// What it states for a URL or path: the first rule that matches decides.
    pub fn usage(&self, url: impl AsRef<str>) -> Usage {
        with_subject(url.as_ref(), Dialect::Standard, |subject| {
            let first = self.0.iter().find(|(location, _)| location.judge(subject).line().is_some());
            first.map(|&(_, usage)| usage).unwrap_or_default()
        })
    }

    /// About how many bytes it holds on the heap, for sizing a cache.
    pub fn heap_size(&self) -> usize {
        self.0.iter().map(|rule| size_of_val(rule) + rule.0.heap_size()).sum()
    }
}
