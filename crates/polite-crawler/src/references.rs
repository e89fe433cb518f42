//! The distinct URLs that one page or style sheet refers to, as they are written.

use hashbrown::HashMap;

const MOST: usize = 100_000;

#[derive(Default)]
pub(crate) struct References {
    /// Each without its fragment, with its place in the order and whether it may be followed.
    by_text: HashMap<String, (usize, bool)>,
    over_limit: u64,
}

impl References {
    pub(crate) fn add(&mut self, reference: &str, may_follow: bool) {
        let (reference, place) = (reference.split('#').next().unwrap_or_default(), self.by_text.len());
        if place >= MOST && !self.by_text.contains_key(reference) {
            self.over_limit += 1;
        } else {
            self.by_text.entry_ref(reference).or_insert((place, false)).1 |= may_follow;
        }
    }

    /// Adds a URL that is to be loaded, unless it needs no request.
    pub(crate) fn add_requisite(&mut self, reference: &str) {
        let reference = reference.trim();
        let is_inline = reference.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("data:"));
        if !is_inline && !reference.is_empty() && !reference.starts_with('#') {
            self.add(reference, true);
        }
    }

    /// How many were left out.
    pub(crate) fn over_limit(&self) -> u64 {
        self.over_limit
    }

    /// In their order, each with whether it may be followed.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, bool)> {
        let mut all = vec![("", false); self.by_text.len()];
        for (reference, &(place, may_follow)) in &self.by_text {
            all[place] = (reference, may_follow);
        }
        all.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_past_the_limit_are_counted_and_not_kept() {
        let mut references = References::default();
        (0..MOST + 7).chain([0]).for_each(|number| references.add(&number.to_string(), true));
        assert_eq!((references.iter().len(), references.over_limit()), (MOST, 7));
    }
}
