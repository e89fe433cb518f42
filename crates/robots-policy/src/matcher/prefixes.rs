//! Rules that are plain prefixes: a sorted array in which each knows the longest other that begins it.
//!
//! Every rule that begins a subject also begins the last rule that sorts at or before that subject.
//! So one binary search and a walk up that rule's parents find them all.

use super::rule::{Precedence, Span};

const NO_PARENT: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(super) struct Prefix {
    /// The first eight bytes as a number, which settles most comparisons.
    head: u64,
    span: Span,
    /// Once sorted, the best of this rule and all that begin it.
    precedence: Precedence,
}

impl Prefix {
    pub(super) fn new(text: &[u8], span: Span, precedence: Precedence) -> Self {
        Self { head: head(span.of(text)), span, precedence }
    }
}

fn head(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(chunk) => u64::from_be_bytes(*chunk),
        None => bytes
            .iter()
            .zip((0..8).rev())
            .fold(0, |head, (&byte, place)| head | u64::from(byte) << (8 * place)),
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Prefixes {
    sorted: Box<[Prefix]>,
    parents: Box<[u32]>,
}

impl Prefixes {
    pub(super) fn new(text: &[u8], mut rules: Vec<Prefix>) -> Self {
        // The stable sort finds the sorted runs that large, generated files are made of.
        rules.sort_by(|a, b| a.head.cmp(&b.head).then_with(|| a.span.of(text).cmp(b.span.of(text))));
        rules.dedup_by(|later, kept| {
            let same = later.head == kept.head && later.span.of(text) == kept.span.of(text);
            if same {
                kept.precedence = kept.precedence.max(later.precedence);
            }
            same
        });
        let mut parents = vec![NO_PARENT; rules.len()];
        for at in 1..rules.len() {
            parents[at] = longest_beginning(text, &rules, &parents, at - 1, rules[at].span.of(text));
            if let Some(parent) = rules.get(parents[at] as usize) {
                rules[at].precedence = parent.precedence.max(rules[at].precedence);
            }
        }
        Self { sorted: rules.into(), parents: parents.into() }
    }

    #[inline]
    pub(super) fn best(&self, text: &[u8], subject: &[u8]) -> Precedence {
        let subject_head = head(subject);
        let after = self.sorted.partition_point(|rule| {
            rule.head < subject_head || rule.head == subject_head && rule.span.of(text) <= subject
        });
        let Some(last) = after.checked_sub(1) else { return Precedence::default() };
        let longest = longest_beginning(text, &self.sorted, &self.parents, last, subject);
        self.sorted.get(longest as usize).map(|rule| rule.precedence).unwrap_or_default()
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of_val(&*self.sorted) + size_of_val(&*self.parents)
    }
}

/// The first of `from` and its ancestors that begins `subject`.
fn longest_beginning(text: &[u8], rules: &[Prefix], parents: &[u32], from: usize, subject: &[u8]) -> u32 {
    let mut at = from as u32;
    while rules.get(at as usize).is_some_and(|rule| !subject.starts_with(rule.span.of(text))) {
        at = parents[at as usize];
    }
    at
}
