//! `Clean-param`: query parameters that do not change a page.

use std::collections::BTreeMap;

use crate::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::with_subject;

/// Each parameter, with the paths under which it means nothing as the `Disallow` rules of a matcher.
#[derive(Clone, Debug, Default)]
pub(crate) struct CleanParams(BTreeMap<Box<[u8]>, Matcher>);

/// A line's path is kept once for each of its parameters, so a hostile line could square its size.
/// Yandex, which defines the directive, sets this limit.
const LONGEST_VALUE: usize = 500;

#[derive(Default)]
pub(crate) struct CleanParamsBuilder(BTreeMap<Box<[u8]>, MatcherBuilder>);

impl CleanParamsBuilder {
    pub(crate) fn add(&mut self, value: &[u8]) {
        let mut words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let Some(names) = words.next().filter(|_| value.len() <= LONGEST_VALUE) else { return };
        let path = words.next().unwrap_or(b"/");
        for name in names.split(|&byte| byte == b'&').filter(|name| !name.is_empty()) {
            self.0.entry(name.into()).or_default().add(path, false, 1, Dialect::Standard);
        }
    }

    pub(crate) fn build(self) -> CleanParams {
        CleanParams(self.0.into_iter().map(|(name, paths)| (name, paths.build())).collect())
    }
}

impl CleanParams {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn reduce(&self, url: &str) -> Option<String> {
        let (base, query) = url.split('#').next()?.split_once('?')?;
        // Remembered so that a query that repeats one name does not repeat its match.
        let mut judged = BTreeMap::new();
        let kept: Vec<&str> = with_subject(base, Dialect::Standard, |path| {
            let mut matters = |name: &'_ str| match self.0.get_key_value(name.as_bytes()) {
                Some((name, paths)) => *judged.entry(name).or_insert_with(|| paths.judge(path).is_allowed()),
                None => true,
            };
            query.split('&').filter(|pair| matters(pair.split('=').next().unwrap_or_default())).collect()
        });
        let reduced = if kept.is_empty() { base.to_owned() } else { format!("{base}?{}", kept.join("&")) };
        judged.values().any(|matters| !matters).then_some(reduced)
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.0
            .iter()
            .map(|entry| size_of::<(Box<[u8]>, Matcher)>() + entry.0.len() + entry.1.heap_size())
            .sum()
    }
}
