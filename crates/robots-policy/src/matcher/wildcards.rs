//! Rules with `*` or `$`, filtered by the pairs of adjacent bytes that they need.
//!
//! A rule can match only if the subject has every pair in its literal parts. Each rule keeps a 64-bit
//! digest of its pairs, so most are rejected by one AND. A large file also files each rule under one of
//! its pairs, and a check looks only under the subject's.

use memchr::memchr;

use super::rule::{Precedence, Span};
use super::search::Search;
use crate::spelling::WILDCARD;

/// Up to this many digests are quicker to scan than to index.
const SCANNED: usize = 96;
const BUCKETS: usize = 1024;
/// The bucket of rules that have no pair, such as `/*a*b`.
const UNFILED: usize = BUCKETS;

#[derive(Clone, Debug)]
pub(super) struct Wildcard {
    pairs: u64,
    span: Span,
    precedence: Precedence,
    anchored: bool,
    bucket: u16,
}

impl Wildcard {
    pub(super) fn new(text: &[u8], span: Span, anchored: bool, precedence: Precedence) -> Self {
        Self {
            pairs: digest(literal_pairs(span.of(text))),
            span,
            precedence,
            anchored,
            bucket: UNFILED as u16,
        }
    }

    /// Takes each literal part at its first occurrence. That never needs undoing, since an earlier
    /// match leaves more of the subject for the later parts: there is no backtracking.
    fn matches(&self, text: &[u8], search: &mut Search<'_>) -> bool {
        let (pattern, subject) = (self.span.of(text), search.subject());
        let Some(star) = memchr(WILDCARD, pattern) else { return pattern == subject };
        if !subject.starts_with(&pattern[..star]) {
            return false;
        }
        let mut parts = pattern[star + 1..].split(|&byte| byte == WILDCARD);
        let suffix = if self.anchored { parts.next_back().unwrap_or_default() } else { &[] };
        subject.ends_with(suffix)
            && parts
                .try_fold(star, |from, part| Some(search.find(part, from)? + part.len()))
                .is_some_and(|end| end + suffix.len() <= subject.len())
    }
}

fn hash(pair: &[u8]) -> usize {
    (u32::from(u16::from_le_bytes([pair[0], pair[1]])).wrapping_mul(0x9e37_79b1) >> 22) as usize
}

fn literal_pairs(pattern: &[u8]) -> impl Iterator<Item = usize> {
    pattern.windows(2).filter(|pair| pair[0] != WILDCARD && pair[1] != WILDCARD).map(hash)
}

fn digest(pairs: impl Iterator<Item = usize>) -> u64 {
    pairs.fold(0, |digest, pair| digest | 1 << (pair % 64))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Wildcards {
    rules: Box<[Wildcard]>,
    /// Where each bucket's rules start, and the last one's end. Empty when the rules are scanned.
    starts: Box<[u32]>,
}

impl Wildcards {
    pub(super) fn new(text: &[u8], mut rules: Vec<Wildcard>) -> Self {
        if rules.len() <= SCANNED {
            return Self { rules: rules.into(), starts: Box::default() };
        }
        let mut starts = vec![0_u32; UNFILED + 2];
        for rule in &mut rules {
            let emptiest = literal_pairs(rule.span.of(text)).min_by_key(|&bucket| starts[bucket + 1]);
            rule.bucket = emptiest.unwrap_or(UNFILED) as u16;
            starts[usize::from(rule.bucket) + 1] += 1;
        }
        for bucket in 1..starts.len() {
            starts[bucket] += starts[bucket - 1];
        }
        rules.sort_unstable_by_key(|rule| rule.bucket);
        Self { rules: rules.into(), starts: starts.into() }
    }

    /// Raises `best` to that of any better rule that matches, and returns the steps taken.
    #[inline]
    pub(super) fn improve(&self, best: &mut Precedence, text: &[u8], subject: &[u8]) -> usize {
        if self.rules.is_empty() {
            return 0;
        }
        let absent = !digest(subject.windows(2).map(hash));
        let mut search = Search::new(subject);
        let mut try_all = |rules: &[Wildcard]| {
            for rule in rules {
                if rule.pairs & absent == 0 && rule.precedence > *best && rule.matches(text, &mut search) {
                    *best = rule.precedence;
                }
            }
        };
        if self.starts.is_empty() {
            try_all(&self.rules);
        } else {
            let mut visited = [0_u64; UNFILED / 64 + 1];
            for bucket in subject.windows(2).map(hash).chain([UNFILED]) {
                if visited[bucket / 64] & 1 << (bucket % 64) == 0 {
                    visited[bucket / 64] |= 1 << (bucket % 64);
                    try_all(&self.rules[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]);
                }
            }
        }
        search.steps()
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of_val(&*self.rules) + size_of_val(&*self.starts)
    }
}
