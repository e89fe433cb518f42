//! Telling a trap by what it yields.
//!
//! A page is a *repeat* if the host has given its digest before. A *branch* is all that hangs from one new page by
//! way of repeats. Each repeat in a branch adds to that branch's waste, and a new page in it clears that. A branch is
//! *barren* when it has wasted a little and the whole host a lot. Its URLs are then set aside, with no request.
//!
//! All of this is kept as marks among the host's seen URLs, so it is saved with them.
//!
//! A page whose digest the host has given before is a **repeat**. A **branch** is all that hangs from one new page by way
//! of repeats.
//!
//! | a page that hangs from a repeat | its branch's waste |
//! |---|---|
//! | is new | goes back to 0 |
//! | is a repeat, with new links | grows by 1, and by 1 for each of up to 4 of them |
//! | is a repeat, with none | grows by 1 if 8 or more repeats are above it |
//!
//! A branch is **barren** once it has wasted 40 and the host's branches 1,500 together. Its URLs are then set aside, but
//! for 4 at each of its first 4 levels. If one of those is new, the branch is brought back.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::edit::Edit;
use super::state::Host;
use crate::format::current::{Entry, Kind, Lineage, Trap};
use crate::seen::Mark;

/// Pages get digests from this depth, and on a host with this many URLs.
const DEEP: u32 = 4;
const LARGE: u32 = 1500;
/// A page that leads on wastes 1, and 1 more for each new link up to this many.
const MOST_LINKS_COUNTED: u32 = 4;
/// A page that leads nowhere wastes 1 only below this many repeats. Above, identical leaves are no trap.
const REPEATS_ABOVE_A_WASTED_LEAF: u8 = 8;
/// So a plain chain may have 750 pages, and a host can waste 300 that each lead to many more.
const WASTE_OF_A_HOST: u32 = 1500;
const WASTE_OF_A_BRANCH: u32 = 40;
/// A catalogue may have many plain indexes before its first item. So a barren branch still gets a few pages
/// at each of its first levels, and one that is new brings the branch back.
const PROBED_LEVELS: u8 = 4;
const PROBES_PER_LEVEL: u32 = 4;

/// What a mark counts.
#[derive(Clone, Copy)]
enum Count {
    /// 1 if the host has given this digest.
    Digest(u64),
    /// The sum of its branches' waste.
    HostWaste,
    BranchWaste(u32),
    Probes(Lineage),
    /// 1 if an operator has said that the host has no trap.
    Trusted,
}

impl Count {
    fn fingerprint(self, seed: u64) -> u64 {
        let (kind, number) = match self {
            Self::Digest(digest) => (0, digest),
            Self::HostWaste => (1, 0),
            Self::BranchWaste(branch) => (2, branch.into()),
            Self::Probes(Lineage { branch, repeats }) => (3, u64::from(branch) << 8 | u64::from(repeats)),
            Self::Trusted => (4, 0),
        };
        xxh3_64_with_seed([u64::to_le_bytes(kind), number.to_le_bytes()].as_flattened(), seed)
    }

    fn get(self, host: &Host, seed: u64) -> u32 {
        host.mark(self.fingerprint(seed)).map_or(0, Mark::number)
    }

    fn change(self, edit: &mut Edit<'_>, change: impl FnOnce(u32) -> u32) {
        let old = self.get(edit.host(), edit.seed());
        let new = change(old);
        if new != old {
            edit.mark(self.fingerprint(edit.seed()), Mark::tally(new));
        }
    }
}

/// Whether a page is worth a digest. Seeds are not, so a bulk fetch spends nothing on traps.
pub(crate) fn wants_digest(host: &Host, entry: &Entry<'_>) -> bool {
    let known = host.queue().tally().by_fate.iter().fold(0, |sum: u32, &urls| sum.saturating_add(urls));
    entry.depth >= DEEP || entry.depth > 0 && known >= LARGE
}

/// The lineage of the links of `page`, whose content has this digest.
pub(crate) fn lineage_of_links(
    host: &Host,
    seed: u64,
    page: &Entry<'_>,
    digest: Option<u64>,
) -> Option<Lineage> {
    let Some(digest) = digest else { return page.lineage };
    let own_branch = Lineage { branch: digest as u32, repeats: 0 };
    if Count::Digest(digest).get(host, seed) == 0 {
        return Some(own_branch);
    }
    // A revisit repeats only itself.
    if page.is_counted {
        return page.lineage;
    }
    let Lineage { branch, repeats } = page.lineage.unwrap_or(own_branch);
    Some(Lineage { branch, repeats: repeats.saturating_add(1) })
}

fn is_barren(host: &Host, seed: u64, branch: u32) -> bool {
    Count::BranchWaste(branch).get(host, seed) >= WASTE_OF_A_BRANCH
        && Count::HostWaste.get(host, seed) >= WASTE_OF_A_HOST
        && Count::Trusted.get(host, seed) == 0
}

/// The lineage of a page that may be part of a trap: one that has never been fetched, and hangs from a repeat.
fn suspect(page: &Entry<'_>) -> Option<Lineage> {
    page.lineage.filter(|lineage| lineage.repeats > 0 && !page.is_counted)
}

pub(super) fn should_set_aside(host: &Host, seed: u64, page: &Entry<'_>) -> bool {
    let Some(lineage) = suspect(page) else { return false };
    let is_a_probe =
        || lineage.repeats <= PROBED_LEVELS && Count::Probes(lineage).get(host, seed) < PROBES_PER_LEVEL;
    is_barren(host, seed, lineage.branch) && !is_a_probe()
}

/// Counts what a page that was answered has yielded.
pub(super) fn count_yield(edit: &mut Edit<'_>, page: &Entry<'_>, digest: Option<u64>, new_links: u32) {
    let is_new = digest.is_some_and(|digest| Count::Digest(digest).get(edit.host(), edit.seed()) == 0);
    if let Some(digest) = digest {
        Count::Digest(digest).change(edit, |_| 1);
    }
    let Some(lineage) = suspect(page) else { return };
    let was_barren = is_barren(edit.host(), edit.seed(), lineage.branch);
    let branch_waste = Count::BranchWaste(lineage.branch);
    if is_new {
        let cleared = branch_waste.get(edit.host(), edit.seed());
        branch_waste.change(edit, |_| 0);
        Count::HostWaste.change(edit, |waste| waste.saturating_sub(cleared));
        if was_barren {
            (1..=PROBED_LEVELS)
                .for_each(|repeats| Count::Probes(Lineage { repeats, ..lineage }).change(edit, |_| 0));
            // Those of other branches are set aside again, at the cost of no request.
            edit.begin_sweeps(true, |lane| lane.kind == Kind::SetAside(Trap::Barren));
        }
    } else if was_barren {
        Count::Probes(lineage).change(edit, |probes| probes + 1);
    } else if digest.is_some() {
        let wasted = match new_links {
            0 => u32::from(lineage.repeats >= REPEATS_ABOVE_A_WASTED_LEAF),
            _ => 1 + new_links.min(MOST_LINKS_COUNTED),
        };
        branch_waste.change(edit, |waste| waste + wasted);
        Count::HostWaste.change(edit, |waste| waste + wasted);
    }
}

/// Queues all that was set aside. No branch of the host is called barren again.
pub(crate) fn release(edit: &mut Edit<'_>) {
    Count::Trusted.change(edit, |_| 1);
    edit.begin_sweeps(true, |lane| matches!(lane.kind, Kind::SetAside(_)));
}
