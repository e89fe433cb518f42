//! A page between the end of its request and the moment at which its caller has dealt with it.
//!
//! Pages are settled in any order, so each waits in a lane of its own, where it still counts as queued. While its caller
//! holds it, that lane is never due. Only memory knows that, so after a crash the page is queued again.

use robots_policy::{Rules, Timestamp};

use super::edit::Edit;
use super::outcome::{self, Outcome};
use crate::format::codec::encode;
use crate::format::current::{Entry, Kind, LaneKey};

/// What it takes to settle a page without reading its lane back.
pub(crate) struct HeldPage {
    lane: LaneKey,
    entry: Vec<u8>,
}

impl HeldPage {
    /// Moves the page at the front of `from`, whose request has ended, to a lane of its own.
    pub(crate) fn take(
        edit: &mut Edit<'_>,
        from: LaneKey,
        outcome: Outcome<'_>,
        rules: Option<&Rules>,
    ) -> Option<Self> {
        let mut lanes = (0..u32::MAX).map(|number| LaneKey { kind: Kind::Unsettled(number), ..from });
        let lane = lanes.find(|&lane| edit.host().queue().lane(lane).is_none())?;
        edit.with_front(from, |edit, entry| {
            outcome::back_off(edit, outcome, entry.tries);
            // Its twins are folded from now on. A generation above 0 keeps it from being taken for one of them if it is queued again.
            let status = outcome
                .reply
                .status
                .filter(|status| (200..300).contains(status) && outcome.reply.failure().is_none());
            outcome::mark_alias(edit, from, entry, status.unwrap_or(0), rules);
            edit.move_front(
                from,
                lane.kind,
                &Entry { generation: entry.generation.max(status.is_some().into()), ..*entry },
            );
            edit.raise_earliest(lane, Timestamp::MAX);
            Self { lane, entry: encode(entry) }
        })
    }

    pub(crate) fn settle(&self, edit: &mut Edit<'_>, outcome: Outcome<'_>, rules: &Rules) {
        if let Some(entry) = Entry::decode(&self.entry) {
            outcome::settle_page(edit, self.lane, &entry, outcome, Some(rules));
        }
    }

    /// Has the page queued again, at the cost of no try.
    pub(crate) fn let_go(&self, edit: &mut Edit<'_>) {
        edit.raise_earliest(self.lane, Timestamp::ZERO);
    }
}
