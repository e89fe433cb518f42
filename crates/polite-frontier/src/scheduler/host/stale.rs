//! The stale entries that revived URLs leave behind in the lanes of their old fates.

use super::edit::Edit;
use crate::format::current::{Fate, LaneKey};

/// Begins a sweep that drops them, once they outnumber the others.
pub(super) fn compact_if_stale(edit: &mut Edit<'_>) {
    let is_settled = |lane: LaneKey| lane.kind.is_settled();
    let queue = edit.host().queue();
    let lanes = || queue.lanes().iter().filter(|lane| is_settled(lane.key()));
    let entries: u64 = lanes().map(|lane| u64::from(lane.record().len)).sum();
    let current: u64 = Fate::ALL[1..].iter().map(|&fate| u64::from(queue.count(fate))).sum();
    if entries > 2 * current + 16 && !lanes().any(|lane| lane.is_being_swept()) {
        edit.begin_sweeps(false, is_settled);
    }
}
