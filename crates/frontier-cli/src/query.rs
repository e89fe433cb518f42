//! From the flags of an operator's command to its query.

use frontier_control::query;
pub(crate) use frontier_control::query::{Addition, Answer, Query, Tally};
use polite_frontier::UrlState;

use crate::args::{Fate, Listing, Orders, Patterns};

impl From<Orders> for query::Orders {
    fn from(orders: Orders) -> Self {
        let Orders { name, pause, resume, delay, forget, release, json } = orders;
        Self { name, pause, resume, delay, forget, release, json }
    }
}

impl From<Listing> for query::Listing {
    fn from(listing: Listing) -> Self {
        let states = listing.fate.iter().map(|fate| match fate {
            Fate::Queued => UrlState::Queued,
            Fate::Done => UrlState::Done,
            Fate::Denied => UrlState::Denied,
            Fate::Failed => UrlState::Failed,
            Fate::Folded => UrlState::Folded,
            Fate::SetAside => UrlState::SetAside,
        });
        Self { states: states.collect(), host: listing.host, json: listing.json }
    }
}

impl From<Patterns> for query::Patterns {
    fn from(patterns: Patterns) -> Self {
        let given =
            |patterns: Vec<String>, is_lifted| (is_lifted || !patterns.is_empty()).then_some(patterns);
        Self {
            include: given(patterns.include, patterns.no_include),
            exclude: given(patterns.exclude, patterns.no_exclude),
            json: patterns.json,
        }
    }
}
