//! A small cache of the links that a partition's inbox has, which keeps most repeats out of it. A few URLs get most links.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::{Arrival, Source};
use crate::seen::fingerprint;

/// A link, by a hash of its URL and its priority, and the least depth that it has come with.
#[derive(Clone, Copy, Default)]
struct Link {
    hash: u64,
    depth: u32,
}

/// Each link has one place, and takes it from any other.
#[derive(Default)]
pub(super) struct RecentLinks(Box<[Link]>);

impl RecentLinks {
    /// Whether the inbox has a link already that leaves nothing for this one to do. The cache takes about `bytes`.
    pub(super) fn is_repeat(&mut self, arrival: &Arrival<'_>, seed: u64, bytes: usize) -> bool {
        let entry = &arrival.entry;
        let says_more = entry.is_tracked || entry.hops > 0 || arrival.modified.is_some();
        if arrival.source != Source::Link || arrival.trap.is_some() || entry.lineage.is_some() || says_more {
            return false;
        }
        if self.0.is_empty() {
            self.0 = vec![Link::default(); (bytes / size_of::<Link>()).max(1)].into();
        }
        let seed =
            xxh3_64_with_seed(arrival.host.as_bytes(), seed ^ u64::from(entry.priority.cast_unsigned()));
        let hash = fingerprint(seed, arrival.site, entry.path);
        let place = &mut self.0[hash as usize % self.0.len()];
        let is_repeat = place.hash == hash && place.depth <= entry.depth;
        if !is_repeat {
            *place = Link { hash, depth: entry.depth };
        }
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::current::{Entry, Site};

    #[test]
    fn a_link_is_a_repeat_unless_it_could_change_something() {
        let entry = Entry { path: "/", depth: 3, ..Entry::default() };
        let link = Arrival::new("a.com", Site::usual(true), Source::Link, entry);
        for (second, is_repeat) in [
            (link, true),
            (Arrival { entry: Entry { depth: 4, ..entry }, ..link }, true),
            (Arrival { entry: Entry { depth: 2, ..entry }, ..link }, false),
            (Arrival { entry: Entry { priority: 1, ..entry }, ..link }, false),
            (Arrival { entry: Entry { is_tracked: true, ..entry }, ..link }, false),
            (Arrival { host: "b.com", ..link }, false),
            (Arrival { site: Site::usual(false), ..link }, false),
            (Arrival { source: Source::Again, ..link }, false),
        ] {
            let mut recent = RecentLinks::default();
            assert_eq!([link, second].map(|it| recent.is_repeat(&it, 7, 0)), [false, is_repeat]);
        }
    }
}
