//! `Content-Usage`: the uses that a site states, for all its pages or for those under a path.

use std::collections::BTreeMap;

use crate::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::{spell_rule, with_subject};

#[derive(Clone, Debug, Default)]
pub(crate) struct UsageByPath {
    /// Each path as a rule, whose line number is its place in `uses`, from 1.
    paths: Matcher,
    uses: Box<[Box<str>]>,
    /// From the lines with no path. They apply where no path matches.
    elsewhere: Box<str>,
}

/// Appends a line's value to a list that is separated by commas.
pub(crate) fn append(list: &mut String, value: &[u8]) {
    if !list.is_empty() && !value.is_empty() {
        list.push_str(", ");
    }
    list.push_str(&String::from_utf8_lossy(value));
}

impl UsageByPath {
    pub(crate) fn new<'a>(values: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut paths, mut places) = (MatcherBuilder::default(), BTreeMap::new());
        let (mut uses, mut elsewhere) = (Vec::new(), String::new());
        for value in values {
            if !value.starts_with(b"/") {
                append(&mut elsewhere, value);
                continue;
            }
            let path_end = value.iter().position(|byte| b" \t".contains(byte)).unwrap_or(value.len());
            let (path, stated) = value.split_at(path_end);
            let mut spelt = Vec::new();
            let is_anchored = spell_rule(path, Dialect::Standard, &mut spelt).anchored;
            let place = *places.entry((spelt, is_anchored)).or_insert_with(|| {
                uses.push(String::new());
                paths.add(path, true, uses.len() as u32, Dialect::Standard);
                uses.len() - 1
            });
            append(&mut uses[place], stated.trim_ascii());
        }
        Self {
            paths: paths.build(),
            uses: uses.into_iter().map(Box::from).collect(),
            elsewhere: elsewhere.into(),
        }
    }

    pub(crate) fn of(&self, url: &str) -> Option<&str> {
        let line = with_subject(url, Dialect::Standard, |subject| self.paths.judge(subject)).line();
        let stated = line.and_then(|line| self.uses.get(line as usize - 1)).unwrap_or(&self.elsewhere);
        (!stated.is_empty()).then_some(stated)
    }

    pub(crate) fn heap_size(&self) -> usize {
        let uses: usize = self.uses.iter().map(|stated| size_of_val(stated) + stated.len()).sum();
        size_of::<Self>() + self.paths.heap_size() + uses + self.elsewhere.len()
    }
}
