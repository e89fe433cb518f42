//! Finds the longest matching rule without trying them all.
//!
//! Plain rules are sorted, so the longest matching prefix is found by binary search. Each wildcard rule keeps a
//! digest of the pairs of adjacent bytes that it needs, which rejects most with one AND, and a large file is
//! indexed by those pairs. No match backtracks. A check that grows costly switches to bit sets, which bounds it
//! at the rules' bytes times the URL's bytes over 64 word operations.

mod prefixes;
mod rule;
mod search;
mod wildcards;

use crate::Dialect;
use crate::spelling::{WILDCARD, spell_rule};
use prefixes::Prefixes;
use rule::{Precedence, Span};
use wildcards::Wildcards;

/// Whether a URL may be fetched, and which line says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Verdict {
    allowed: bool,
    line: u32,
    cost: u32,
}

impl Verdict {
    pub(crate) const ALLOWED: Self = Self { allowed: true, line: 0, cost: 0 };

    pub(crate) fn denied_by(self, line: u32) -> Self {
        Self { allowed: false, line, ..self }
    }

    /// Whether the URL may be fetched.
    pub fn is_allowed(&self) -> bool {
        self.allowed
    }

    /// The deciding line, counted from 1, or `None` if no rule matched. [`Source`](crate::Source) has its text.
    pub fn line(&self) -> Option<u32> {
        (self.line != 0).then_some(self.line)
    }

    /// The work that wildcard rules caused, in steps of very roughly a nanosecond.
    ///
    /// It is in the hundreds for ordinary files. A scheduler can use it to ration a hostile one.
    pub fn cost(&self) -> u32 {
        self.cost
    }
}

/// Collects rules. Offsets fit in 32 bits because no more than 500 KiB of a file is read.
#[derive(Default)]
pub(crate) struct MatcherBuilder {
    text: Vec<u8>,
    prefixes: Vec<prefixes::Prefix>,
    wildcards: Vec<wildcards::Wildcard>,
}

impl MatcherBuilder {
    pub(crate) fn with_room_for(bytes: usize) -> Self {
        Self {
            text: Vec::with_capacity(bytes),
            prefixes: Vec::with_capacity(bytes / 24),
            wildcards: Vec::new(),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.prefixes.clear();
        self.wildcards.clear();
    }

    #[inline]
    pub(crate) fn add(&mut self, rule: &[u8], allow: bool, line: u32, dialect: Dialect) {
        if !matches!(rule.first(), Some(b'/' | b'*')) {
            return;
        }
        let start = self.text.len();
        let mut shape = spell_rule(rule, dialect, &mut self.text);
        while shape.has_wildcard && self.text[start..].ends_with(&[WILDCARD]) {
            self.text.pop();
            shape.anchored = false;
        }
        let span = Span { start: start as u32, end: self.text.len() as u32 };
        let precedence = Precedence {
            length_and_allow: 2 * shape.length as u32 + u32::from(allow),
            lines_from_end: !line,
        };
        if shape.anchored || shape.has_wildcard && span.of(&self.text).contains(&WILDCARD) {
            self.wildcards.push(wildcards::Wildcard::new(&self.text, span, shape.anchored, precedence));
        } else {
            self.prefixes.push(prefixes::Prefix::new(&self.text, span, precedence));
        }
    }

    pub(crate) fn build(self) -> Matcher {
        Matcher {
            prefixes: Prefixes::new(&self.text, self.prefixes),
            wildcards: Wildcards::new(&self.text, self.wildcards),
            text: self.text.into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Matcher {
    text: Box<[u8]>,
    prefixes: Prefixes,
    wildcards: Wildcards,
}

impl Matcher {
    #[inline]
    pub(crate) fn judge(&self, subject: &[u8]) -> Verdict {
        let mut best = self.prefixes.best(&self.text, subject);
        let cost = self.wildcards.improve(&mut best, &self.text, subject).try_into().unwrap_or(u32::MAX);
        if best == Precedence::default() {
            return Verdict { cost, ..Verdict::ALLOWED };
        }
        Verdict { allowed: best.length_and_allow & 1 == 1, line: !best.lines_from_end, cost }
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.text.len() + self.prefixes.heap_size() + self.wildcards.heap_size()
    }
}
