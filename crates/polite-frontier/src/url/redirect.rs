//! Redirects that lead back to a URL that has been asked for: which are worth another request, and which are loops.

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64;

/// The redirects of this many URLs are remembered at least, and of twice as many at most.
const REMEMBERED: usize = 100_000;
/// A loop that is longer runs into the limit of hops.
const LONGEST_LOOP: usize = 11;

/// One request, by hashes of its URL.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Asked {
    normal: u64,
    spelt: u64,
}

impl Asked {
    pub(crate) fn new(normal_url: &str, spelt_path: &str) -> Self {
        Self { normal: xxh3_64(normal_url.as_bytes()), spelt: xxh3_64(spelt_path.as_bytes()) }
    }
}

/// A request that was answered with a redirect.
#[derive(Clone, Copy)]
pub(crate) struct Hop {
    pub(crate) asked: Asked,
    pub(crate) changed_cookies: bool,
}

/// A chain is stored with its last target, so that it outlasts a restart and reaches other nodes.
impl Hop {
    const SIZE: usize = 17;

    pub(crate) fn append_to(self, chain: &mut Vec<u8>) {
        chain.extend(self.asked.normal.to_le_bytes());
        chain.extend(self.asked.spelt.to_le_bytes());
        chain.push(self.changed_cookies.into());
    }

    fn all_of(chain: &[u8]) -> impl Iterator<Item = Self> + Clone {
        chain.chunks_exact(Self::SIZE).filter_map(|bytes| {
            let (&[normal, spelt], &[changed_cookies]) = bytes.as_chunks() else { return None };
            let asked = Asked { normal: u64::from_le_bytes(normal), spelt: u64::from_le_bytes(spelt) };
            Some(Self { asked, changed_cookies: changed_cookies != 0 })
        })
    }
}

/// Where a redirect leads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Course {
    #[default]
    Onward,
    /// Back to a URL that may answer otherwise now, with a new cookie or in another spelling.
    Back,
    Loop,
}

/// Recent redirects. A chain alone would miss a loop whose URLs were each queued by a link of their own.
#[derive(Default)]
pub(crate) struct KnownRedirects {
    /// By the normal URL that was asked for: its latest hop, and that hop's target.
    newer: HashMap<u64, (Hop, u64)>,
    older: HashMap<u64, (Hop, u64)>,
}

impl KnownRedirects {
    /// Notes a chain, whose last hop leads to `target`.
    pub(crate) fn follow(&mut self, chain: &[u8], target: Asked) -> Course {
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        let hops = Hop::all_of(chain);
        let targets = hops.clone().skip(1).map(|hop| hop.asked.normal).chain([target.normal]);
        self.newer.extend(hops.clone().zip(targets).map(|(hop, to)| (hop.asked.normal, (hop, to))));
        let Some(round) = hops.clone().last().and_then(|last| self.way(target.normal, last.asked.normal))
        else {
            return Course::Onward;
        };
        let is_respelt = !hops.chain(round.iter().copied()).any(|hop| hop.asked == target);
        if is_respelt || round.iter().any(|hop| hop.changed_cookies) { Course::Back } else { Course::Loop }
    }

    /// The hops from one URL up to and including that of another, if they lead there.
    fn way(&self, mut from: u64, to: u64) -> Option<Vec<Hop>> {
        let mut way = Vec::new();
        while way.len() < LONGEST_LOOP {
            let &(hop, next) = self.newer.get(&from).or_else(|| self.older.get(&from))?;
            way.push(hop);
            if from == to {
                return Some(way);
            }
            from = next;
        }
        None
    }

    /// For a URL that has since given another answer.
    pub(crate) fn forget(&mut self, asked: Asked) {
        self.newer.remove(&asked.normal);
        self.older.remove(&asked.normal);
    }
}
