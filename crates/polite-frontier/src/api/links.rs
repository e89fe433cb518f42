//! Queueing a page's links, in one commit with its outcome.

use url::{Position, Url};

use super::intake::{LinkingPage, Sender, admit};
use super::request::Request;
use crate::clock::Reading;
use crate::driver::shared::State;
use crate::format::current::{Lineage, Source};
use crate::scheduler::host::intake::Admission;
use crate::url::redirect::Course;
use crate::url::traps::LinkShapes;

pub(super) struct Links(Vec<Request>);

/// The page that has them.
pub(super) struct Parent<'a> {
    pub(super) url: &'a Url,
    pub(super) depth: u32,
    pub(super) lineage: Option<Lineage>,
}

pub(super) fn path_of(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

impl Links {
    pub(super) fn of(links: impl IntoIterator<Item: Into<Request>>) -> Self {
        Self(links.into_iter().map(Into::into).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `settle` gives the page its fate, and is told how many of the first links were new.
    pub(super) fn admit_around(
        self,
        parent: &Parent<'_>,
        state: &mut State,
        time: Reading,
        settle: impl FnOnce(&mut State, u32),
    ) {
        let page = state.scheduler.settings().avoids_traps.then(|| LinkingPage {
            host: parent.url.host_str().unwrap_or_default().to_owned(),
            shapes: LinkShapes::on_page(path_of(parent.url)),
            lineage: parent.lineage,
        });
        let sender = Sender { source: Source::Link, depth: parent.depth.saturating_add(1), page };
        let (mut first, at_once) = (self.0, state.pending_links.links_of_a_part());
        let mut rest = first.split_off(first.len().min(at_once)).into_iter();
        let leads_back = |link: &&Request| link.course() == Course::Back;
        let onward = first.iter().filter(|link| !leads_back(link));
        let new_links =
            onward.filter(|link| admit(&mut state.scheduler, link, &sender, time) == Admission::New).count();
        settle(state, new_links as u32);
        // Such a link may be to this very page, which can be queued again only now that it is done.
        first.iter().filter(leads_back).for_each(|link| _ = admit(&mut state.scheduler, link, &sender, time));

        if rest.len() > 0 {
            state.pending_links.push(Box::new(move |scheduler, time| {
                rest.by_ref().take(at_once).for_each(|link| _ = admit(scheduler, &link, &sender, time));
                rest.len() > 0
            }));
        }
    }
}
