//! The distinct URLs that one page or style sheet refers to, as they are written.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

pub(crate) const MOST: usize = 100_000;
/// Room for this many is made at once, which serves most pages.
const USUAL: usize = 56;

#[derive(Default)]
pub(crate) struct References {
    /// All of them, without their fragments, one after another.
    text: String,
    /// Where each is in the text, and whether it may be followed.
    in_order: Vec<(Range<usize>, bool)>,
    /// Places in that order, by the hash of their text.
    places: HashTable<usize>,
    hasher: DefaultHashBuilder,
    over_limit: u64,
}

impl References {
    /// Returns its place in their order, unless it is over the limit.
    pub(crate) fn add(&mut self, reference: &str, may_follow: bool) -> Option<usize> {
        let Self { text, in_order, places, hasher, .. } = self;
        if in_order.is_empty() {
            (*text, *in_order) = (String::with_capacity(USUAL * 32), Vec::with_capacity(USUAL));
            *places = HashTable::with_capacity(USUAL);
        }
        let reference =
            &reference[..reference.bytes().position(|byte| byte == b'#').unwrap_or(reference.len())];
        let (hash, text_at) = (hasher.hash_one(reference), |&place: &usize| &text[in_order[place].0.clone()]);
        if let Some(&place) = places.find(hash, |place| text_at(place) == reference) {
            in_order[place].1 |= may_follow;
            Some(place)
        } else if in_order.len() < MOST {
            places.insert_unique(hash, in_order.len(), |place| hasher.hash_one(text_at(place)));
            in_order.push((text.len()..text.len() + reference.len(), may_follow));
            text.push_str(reference);
            Some(in_order.len() - 1)
        } else {
            self.over_limit += 1;
            None
        }
    }

    /// How many were left out.
    pub(crate) fn over_limit(&self) -> u64 {
        self.over_limit
    }

    /// The one at this place, and whether it may be followed.
    pub(crate) fn get(&self, place: usize) -> (&str, bool) {
        let (range, may_follow) = &self.in_order[place];
        (&self.text[range.clone()], *may_follow)
    }

    /// In their order, each with whether it may be followed.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, bool)> {
        self.in_order.iter().map(|(range, may_follow)| (&self.text[range.clone()], *may_follow))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_past_the_limit_are_counted_and_not_kept() {
        let mut references = References::default();
        (0..MOST + 7).chain([0]).for_each(|number| _ = references.add(&number.to_string(), true));
        assert_eq!((references.iter().len(), references.over_limit()), (MOST, 7));
    }
}
