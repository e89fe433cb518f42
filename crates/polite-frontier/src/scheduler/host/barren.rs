//! Telling a trap by what it yields.
//!
//! A page is a *repeat* if the host has given its digest before. A *branch* is all that hangs from one new page by
//! way of repeats. Each repeat in a branch adds to that branch's waste, and a new page in it clears that. A branch is
//! *barren* when it has wasted a little and the whole host a lot. Its URLs are then set aside, with no request.
//!
//! All of this is kept as marks among the host's seen URLs, so it is saved with them.
//!
//! | a page that hangs from a repeat | its branch's waste |
//! |---|---|
//! | is new | goes back to 0 |
//! | is a repeat, with new links | grows by 1, and by 1 for each of up to 4 of them |
//! | is a repeat, with none | grows by 1 if 8 or more repeats are above it |
//!
//! A branch is **barren** once it has wasted 40 and the host's branches 1,500 together. Its URLs are then set aside, but
//! for 4 at each of its first 4 levels. If one of those is new, the branch is brought back.

use super::edit::Edit;
use super::state::Host;
use crate::format::current::{Entry, Kind, Lineage, Trap};
use crate::seen::MarkKey;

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

/// A digest is known only once its page has come, too late to read its slice. Until that is read the page passes for
/// new, which errs towards fetching.
fn is_new_digest(host: &Host, seed: u64, digest: u64) -> bool {
    host.seen().table().get(MarkKey::Digest(digest).fingerprint(seed)).is_none()
}

/// The other marks that a page's judgement and outcome may ask for.
pub(super) fn needed_marks(page: &Entry<'_>) -> impl Iterator<Item = MarkKey> + use<> {
    suspect(page).into_iter().flat_map(|lineage| {
        let levels = (1..=PROBED_LEVELS).chain([lineage.repeats]);
        let probes = levels.map(move |repeats| MarkKey::Probes(Lineage { repeats, ..lineage }));
        probes.chain([MarkKey::BranchWaste(lineage.branch), MarkKey::HostWaste, MarkKey::Trusted])
    })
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
    if is_new_digest(host, seed, digest) {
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
    host.count(seed, MarkKey::BranchWaste(branch)) >= WASTE_OF_A_BRANCH
        && host.count(seed, MarkKey::HostWaste) >= WASTE_OF_A_HOST
        && host.count(seed, MarkKey::Trusted) == 0
}

/// The lineage of a page that may be part of a trap: one that has never been fetched, and hangs from a repeat.
fn suspect(page: &Entry<'_>) -> Option<Lineage> {
    page.lineage.filter(|lineage| lineage.repeats > 0 && !page.is_counted)
}

pub(super) fn should_set_aside(host: &Host, seed: u64, page: &Entry<'_>) -> bool {
    let Some(lineage) = suspect(page) else { return false };
    let is_a_probe =
        || lineage.repeats <= PROBED_LEVELS && host.count(seed, MarkKey::Probes(lineage)) < PROBES_PER_LEVEL;
    is_barren(host, seed, lineage.branch) && !is_a_probe()
}

/// Counts what a page that was answered has yielded.
pub(super) fn count_yield(edit: &mut Edit<'_>, page: &Entry<'_>, digest: Option<u64>, new_links: u32) {
    let new_digest = digest.filter(|&digest| is_new_digest(edit.host(), edit.seed(), digest));
    if let Some(digest) = new_digest {
        edit.set_count(MarkKey::Digest(digest), 1);
    }
    let Some(lineage) = suspect(page) else { return };
    let was_barren = is_barren(edit.host(), edit.seed(), lineage.branch);
    let branch_waste = MarkKey::BranchWaste(lineage.branch);
    if new_digest.is_some() {
        let cleared = edit.count(branch_waste);
        edit.change_count(branch_waste, |_| 0);
        edit.change_count(MarkKey::HostWaste, |waste| waste.saturating_sub(cleared));
        if was_barren {
            (1..=PROBED_LEVELS).for_each(|repeats| {
                edit.change_count(MarkKey::Probes(Lineage { repeats, ..lineage }), |_| 0)
            });
            // Those of other branches are set aside again, at the cost of no request.
            edit.begin_sweeps(true, |lane| lane.kind == Kind::SetAside(Trap::Barren));
        }
    } else if was_barren {
        edit.change_count(MarkKey::Probes(lineage), |probes| probes + 1);
    } else if digest.is_some() {
        let wasted = match new_links {
            0 => u32::from(lineage.repeats >= REPEATS_ABOVE_A_WASTED_LEAF),
            _ => 1 + new_links.min(MOST_LINKS_COUNTED),
        };
        edit.change_count(branch_waste, |waste| waste + wasted);
        edit.change_count(MarkKey::HostWaste, |waste| waste + wasted);
    }
}

/// Queues all that was set aside. No branch of the host is called barren again.
pub(crate) fn release(edit: &mut Edit<'_>) {
    edit.set_count(MarkKey::Trusted, 1);
    edit.begin_sweeps(true, |lane| matches!(lane.kind, Kind::SetAside(_)));
}
