//! The lease for a page, with its redirect and its links.

use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue};
use robots_policy::Rules;
use url::{Position, Url};

use super::intake::{LinkingPage, Sender, admit};
use super::permit::Permit;
use super::request::{Redirect, Request, Tracking};
use crate::clock::Reading;
use crate::driver::shared::State;
use crate::error::Result;
use crate::format::current::Source;
use crate::scheduler::grant::PageGrant;
use crate::scheduler::host::intake::Admission;
use crate::scheduler::reply::Reply;
use crate::url::address::Address;
use crate::url::redirect::{Asked, Course, Hop};
use crate::url::traps::LinkShapes;

/// Permission to fetch a page that its origin's rules allow.
#[derive(Debug)]
#[must_use = "a lease that is dropped counts as a failed try"]
pub struct PageLease {
    pub(crate) permit: Permit,
    pub(crate) page: PageGrant,
}

impl PageLease {
    /// The URL to fetch, without following redirects. The target of a redirect has the escapes that its
    /// `Location` had, since a server may insist on them.
    pub fn url(&self) -> &Url {
        self.permit.url()
    }

    /// The URL's [depth](Request::depth).
    pub fn depth(&self) -> u32 {
        self.page.depth
    }

    /// How many redirects in a row led to the URL.
    pub fn hops(&self) -> u8 {
        self.page.hops
    }

    /// The [bytes](Request::data) that ride on the URL.
    pub fn data(&self) -> &[u8] {
        &self.page.data
    }

    /// The URL's [priority](Request::priority).
    pub fn priority(&self) -> i8 {
        self.page.priority
    }

    /// Whether the URL has been done or has failed before.
    pub fn is_revisit(&self) -> bool {
        self.page.is_revisit
    }

    /// The status of the last failed try that had one, if this is a retry.
    pub fn last_status(&self) -> Option<u16> {
        Some(self.page.last_status).filter(|&status| status != 0)
    }

    /// Resolves when the lease runs out. See [`Lease::expired`](crate::Lease::expired).
    pub async fn expired(&self) {
        self.permit.expired().await;
    }

    /// On a revisit, the [memo](Reply::memo) of its last answer.
    pub fn memo(&self) -> &[u8] {
        &self.page.memo
    }

    /// Whether the reply should have a [digest](Reply::digest): the page is deep, or its host large, enough for a trap.
    pub fn wants_digest(&self) -> bool {
        self.page.wants_digest
    }

    /// The rules that allowed it, with all else that its robots.txt says.
    pub fn rules(&self) -> &Rules {
        &self.page.rules
    }

    /// The headers that make a revisit conditional. There are none unless the last answer was the page itself.
    pub fn conditional_headers(&self) -> HeaderMap {
        let headers = [(IF_NONE_MATCH, &self.page.etag), (IF_MODIFIED_SINCE, &self.page.last_modified)];
        let given = headers.into_iter().filter(|(_, value)| !value.is_empty());
        given.filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?))).collect()
    }

    /// Whether finishing with this reply would have the URL tried again. If not, its fate is settled,
    /// and this is the moment to write it to your own output.
    pub fn will_retry(&self, reply: &Reply) -> bool {
        let is_last_try = reply.is_final() || reply.is_last_try || self.page.is_last_try;
        reply.costs_no_try() || reply.failure().is_some() && !is_last_try
    }

    /// The target, if the reply is a redirect. Give it to [`finish`](Self::finish) as a link to follow it.
    ///
    /// It has this URL's depth, priority and data, and waits for any `Retry-After`. The eleventh hop in a row is refused, and so is one that closes a
    /// loop. A URL that the redirects lead back to is fetched again if it is spelt otherwise, or if the
    /// [cookies have changed](Reply::changed_cookies) on the way.
    pub fn redirect(&self, reply: &Reply) -> Option<Request> {
        let location = reply.location.as_ref().filter(|_| !reply.is_challenge())?;
        let mut target = Request::from(location).depth(self.page.depth).priority(self.page.priority);
        target.hops = self.page.hops.saturating_add(1);
        // The host that asked for the wait is paused. A target on another host must wait too.
        let time = self.permit.handle().clock.read();
        if let Some(wait) = reply.retry_after(|| time.to_wall(time.now))
            && target.host() != Some(self.permit.host())
        {
            target.not_before = Some(time.to_wall(time.now + wait));
        }
        if self.page.is_tracked {
            target.tracking = Tracking::Inherited;
        }
        if let (Ok(address), Some(here), Some(there)) = (&target.address, asked(self.url()), asked(location))
        {
            let mut chain = self.page.chain.clone();
            Hop { asked: here, changed_cookies: reply.changed_cookies }.append_to(&mut chain);
            let course = self.permit.handle().lock().redirects.follow(&chain, there);
            let spelling = address.spelling_in(location).to_owned();
            target.redirect = Some(Box::new(Redirect { spelling, chain, course }));
        }
        Some(target.data(&self.page.data))
    }

    /// Reports the reply and queues the page's links, and resolves once both are saved, as one.
    ///
    /// It takes effect at the call, even if the future is dropped, and never waits for room. If the lease
    /// has expired or its node was evicted, nothing is saved and the URL will be leased again; the result
    /// is still `Ok`.
    pub fn finish<I>(self, reply: Reply, links: I) -> impl Future<Output = Result<()>> + Send + use<I>
    where
        I: IntoIterator<Item: Into<Request>>,
    {
        let links: Vec<_> = links.into_iter().map(Into::into).collect();
        let end = |permit: &Permit, state: &mut State, time| {
            Ending { permit, page: &self.page, reply: &reply }.make(&links, state, time);
        };
        self.permit.finish_by(&reply, end).saved()
    }

    /// Gives the lease back. See [`Lease::release`](crate::Lease::release).
    pub fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.permit.release()
    }
}

fn path_of(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

fn asked(url: &Url) -> Option<Asked> {
    Some(Asked::new(&Address::of(url).ok()?.url(), path_of(url)))
}

/// The end of a page's lease.
struct Ending<'a> {
    permit: &'a Permit,
    page: &'a PageGrant,
    reply: &'a Reply,
}

impl Ending<'_> {
    fn make(&self, links: &[Request], state: &mut State, time: Reading) {
        let Self { permit, page, reply } = self;
        if page.is_revisit
            && reply.location.is_none()
            && let Some(asked) = asked(permit.url())
        {
            state.redirects.forget(asked);
        }
        if links.is_empty() || state.scheduler.leases().get(permit.id()).is_none() {
            return permit.report(state, time, reply, Some((&page.rules, 0)));
        }
        let sender = self.sender(state);
        let leads_back = |link: &&Request| link.course() == Course::Back;
        let onward = links.iter().filter(|link| !leads_back(link));
        let new_links = onward.filter(|link| admit(state, link, &sender, time) == Admission::New).count();
        permit.report(state, time, reply, Some((&page.rules, new_links as u32)));
        // Such a link may be to this very page, which can be queued again only now that it is done.
        links.iter().filter(leads_back).for_each(|link| _ = admit(state, link, &sender, time));
    }

    fn sender(&self, state: &State) -> Sender<'_> {
        let page = state.scheduler.settings().avoids_traps.then(|| LinkingPage {
            host: self.permit.host(),
            shapes: LinkShapes::on_page(path_of(self.permit.url())),
            lineage: state.scheduler.lineage_of_links(self.permit.id(), self.reply.digest),
        });
        Sender { source: Source::Link, depth: self.page.depth.saturating_add(1), page }
    }
}
