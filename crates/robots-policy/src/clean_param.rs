//! `Clean-param`: query parameters that do not change a page.
//!
//! Each name and each path is kept once for its line, so that memory grows only as fast as the file.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::with_subject;

/// Yandex, which defines the directive, sets this limit.
const LONGEST_VALUE: usize = 500;
/// What trying one path costs at the least, in the steps of [`Verdict::cost`](crate::Verdict::cost).
const COST_OF_A_PATH: u32 = 20;

/// A parameter that means nothing under one path.
#[derive(Clone, Debug)]
struct Rule {
    /// Where its name is in the text.
    name: Range<u32>,
    path: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CleanParams {
    text: Box<[u8]>,
    /// In order of name, and with no repeats.
    rules: Box<[Rule]>,
    /// Each as the one `Disallow` rule of a matcher.
    paths: Box<[Matcher]>,
}

#[derive(Default)]
pub(crate) struct CleanParamsBuilder {
    text: Vec<u8>,
    rules: Vec<Rule>,
    numbers_of_paths: BTreeMap<Box<[u8]>, u32>,
    paths: Vec<Matcher>,
}

impl Rule {
    fn name<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.name.start as usize..self.name.end as usize]
    }
}

impl CleanParamsBuilder {
    /// Offsets fit in 32 bits because no more than 500 KiB of a file is read.
    pub(crate) fn add(&mut self, value: &[u8]) {
        let mut words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let Some(names) = words.next().filter(|_| value.len() <= LONGEST_VALUE) else { return };
        let path = self.number_of(words.next().unwrap_or(b"/"));
        for name in names.split(|&byte| byte == b'&').filter(|name| !name.is_empty()) {
            let start = self.text.len() as u32;
            self.text.extend_from_slice(name);
            self.rules.push(Rule { name: start..self.text.len() as u32, path });
        }
    }

    fn number_of(&mut self, path: &[u8]) -> u32 {
        *self.numbers_of_paths.entry(path.into()).or_insert_with(|| {
            let mut matcher = MatcherBuilder::default();
            matcher.add(path, false, 1, Dialect::Standard);
            self.paths.push(matcher.build());
            self.paths.len() as u32 - 1
        })
    }

    pub(crate) fn build(self) -> CleanParams {
        let Self { text, mut rules, paths, .. } = self;
        rules.sort_unstable_by_key(|rule| (rule.name(&text), rule.path));
        rules.dedup_by_key(|rule| (rule.name(&text), rule.path));
        CleanParams { text: text.into(), rules: rules.into(), paths: paths.into() }
    }
}

/// The verdicts on one URL so far, so that neither a name nor a path is judged twice.
struct Reduction<'a> {
    params: &'a CleanParams,
    subject: &'a [u8],
    is_meaningless: BTreeMap<&'a [u8], bool>,
    is_under_path: BTreeMap<u32, bool>,
    cost: u32,
}

impl<'a> Reduction<'a> {
    fn is_meaningless(&mut self, name: &'a [u8]) -> bool {
        let CleanParams { text, rules, .. } = self.params;
        let first = rules.partition_point(|rule| rule.name(text) < name);
        let mut of_name = rules[first..].iter().take_while(|rule| rule.name(text) == name).peekable();
        if of_name.peek().is_none() {
            return false;
        }
        if let Some(&known) = self.is_meaningless.get(name) {
            return known;
        }
        let is_meaningless = of_name.any(|rule| self.is_under(rule.path));
        self.is_meaningless.insert(name, is_meaningless);
        is_meaningless
    }

    fn is_under(&mut self, path: u32) -> bool {
        self.cost = self.cost.saturating_add(COST_OF_A_PATH);
        *self.is_under_path.entry(path).or_insert_with(|| {
            let verdict = self.params.paths[path as usize].judge(self.subject);
            self.cost = self.cost.saturating_add(verdict.cost());
            !verdict.is_allowed()
        })
    }
}

/// What [`Rules::reduce`](crate::Rules::reduce) makes of a URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reduced {
    /// The URL without its meaningless parameters, or `None` if it has none.
    pub url: Option<String>,
    /// The work that this caused, in the steps of [`Verdict::cost`](crate::Verdict::cost).
    pub cost: u32,
}

impl CleanParams {
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(crate) fn reduce(&self, url: &str) -> Reduced {
        let without_fragment = url.split('#').next().unwrap_or_default();
        let Some((base, query)) = without_fragment.split_once('?') else { return Reduced::default() };
        with_subject(base, Dialect::Standard, |subject| {
            let (is_meaningless, is_under_path) = Default::default();
            let mut reduction = Reduction { params: self, subject, is_meaningless, is_under_path, cost: 0 };
            let name = |pair: &'_ str| pair.find('=').unwrap_or(pair.len());
            let kept: Vec<&str> = query
                .split('&')
                .filter(|pair| !reduction.is_meaningless(&pair.as_bytes()[..name(pair)]))
                .collect();
            let reduced = match kept.len() {
                0 => Some(base.to_owned()),
                all if all == query.split('&').count() => None,
                _ => Some(format!("{base}?{}", kept.join("&"))),
            };
            Reduced { url: reduced, cost: reduction.cost }
        })
    }

    pub(crate) fn heap_size(&self) -> usize {
        let paths: usize = self.paths.iter().map(|path| size_of::<Matcher>() + path.heap_size()).sum();
        self.text.len() + size_of_val(&*self.rules) + paths
    }
}
