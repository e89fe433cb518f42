//! The rules that apply to one agent, from all its groups.

use crate::dialect::Dialect;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::spelling::with_subject;

#[derive(Clone, Copy)]
pub(super) struct Rule<'a> {
    pub(super) line: u32,
    pub(super) allow: bool,
    pub(super) path: &'a [u8],
}

impl Rule<'_> {
    pub(super) fn closes_all(&self) -> bool {
        !self.allow && matches!(self.path, b"/" | b"/*" | b"*")
    }

    /// A path that this rule matches, with `ending` after it unless the rule is anchored.
    pub(super) fn sample(&self, ending: &str) -> String {
        let path = String::from_utf8_lossy(self.path).replace('*', "x");
        let root = if path.starts_with('/') { "" } else { "/" };
        path.strip_suffix('$')
            .map_or_else(|| format!("{root}{path}{ending}"), |exact| format!("{root}{exact}"))
    }
}

/// All the rules for one agent.
pub(super) struct Merged<'a> {
    pub(super) rules: Vec<Rule<'a>>,
    matcher: Matcher,
}

impl<'a> Merged<'a> {
    pub(super) fn new(rules: Vec<Rule<'a>>) -> Self {
        let mut matcher = MatcherBuilder::default();
        rules.iter().for_each(|rule| matcher.add(rule.path, rule.allow, rule.line, Dialect::Standard));
        Self { rules, matcher: matcher.build() }
    }

    pub(super) fn allows(&self, path: &str) -> bool {
        with_subject(path, Dialect::Standard, |subject| self.matcher.judge(subject).is_allowed())
    }
}
