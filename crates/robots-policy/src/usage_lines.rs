//! `Content-Signal` and `Content-Usage` in robots.txt: for all of a site's pages, or for those under a path.

use std::collections::BTreeMap;

use crate::dialect::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::{spell_rule, with_subject};
use crate::usage::Usage;

/// What the lines of one path add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stated {
    /// Their values, joined by commas.
    pub(crate) text: String,
    pub(crate) usage: Usage,
}

/// The lines of one of the two directives.
#[derive(Clone, Debug, Default)]
pub(crate) struct UsageLines {
    /// Each path as a rule, whose line number is its place in `by_path`, from 1.
    paths: Matcher,
    by_path: Box<[Stated]>,
    /// From the lines with no path.
    pub(crate) elsewhere: Stated,
}

/// Appends a line's value to a list that is separated by commas.
pub(crate) fn append(list: &mut String, value: &[u8]) {
    if !list.is_empty() && !value.is_empty() {
        list.push_str(", ");
    }
    list.push_str(&String::from_utf8_lossy(value));
}

/// Splits a line's value into its path, which may be empty, and its uses.
pub(crate) fn split_path(value: &[u8]) -> (&[u8], &[u8]) {
    let end_of_word = value.iter().position(|byte| b" \t".contains(byte)).unwrap_or(value.len());
    let (path, uses) = value.split_at(if value.starts_with(b"/") { end_of_word } else { 0 });
    (path, uses.trim_ascii())
}

impl UsageLines {
    /// Takes each line's value and number. `read` gives the meaning of its uses.
    pub(crate) fn new<'a>(
        lines: impl Iterator<Item = (&'a [u8], u32)>,
        read: impl Fn(&[u8], u32) -> Usage,
    ) -> Self {
        let (mut paths, mut places) = (MatcherBuilder::default(), BTreeMap::new());
        let (mut by_path, mut elsewhere) = (Vec::new(), Stated::default());
        for (value, line) in lines {
            let (path, uses) = split_path(value);
            let stated = if path.is_empty() {
                &mut elsewhere
            } else {
                let mut spelt = Vec::new();
                let is_anchored = spell_rule(path, Dialect::Standard, &mut spelt).anchored;
                let place = *places.entry((spelt, is_anchored)).or_insert_with(|| {
                    by_path.push(Stated::default());
                    paths.add(path, true, by_path.len() as u32, Dialect::Standard);
                    by_path.len() - 1
                });
                &mut by_path[place]
            };
            append(&mut stated.text, uses);
            stated.usage.add(read(uses, line));
        }
        Self { paths: paths.build(), by_path: by_path.into(), elsewhere }
    }

    /// The lines with the longest path that matches, or else those with none.
    pub(crate) fn of(&self, url: &str) -> &Stated {
        if self.by_path.is_empty() {
            return &self.elsewhere;
        }
        let place = with_subject(url, Dialect::Standard, |subject| self.paths.judge(subject)).line();
        place.and_then(|place| self.by_path.get(place as usize - 1)).unwrap_or(&self.elsewhere)
    }

    pub(crate) fn heap_size(&self) -> usize {
        let by_path: usize = self.by_path.iter().map(|stated| size_of_val(stated) + stated.text.len()).sum();
        size_of::<Self>() + self.paths.heap_size() + by_path + self.elsewhere.text.len()
    }
}
