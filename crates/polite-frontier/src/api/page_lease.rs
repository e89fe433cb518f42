//! The lease for a page, with its redirect and its links.

use std::time::Duration;

use futures::FutureExt;
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue};
use robots_policy::Rules;
use url::Url;

use super::links::{Links, Parent, path_of};
use super::permit::Permit;
use super::request::{Redirect, Request, Tracking};
use super::saving::Saving;
use super::unsettled::Unsettled;
use crate::driver::shared::State;
use crate::error::Result;
use crate::format::current::Lineage;
use crate::scheduler::grant::PageGrant;
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::Reply;
use crate::url::address::Address;
use crate::url::redirect::{Asked, Hop};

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

    /// How many tries of the URL have failed so far.
    pub fn tries(&self) -> u8 {
        self.page.tries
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

    /// The rules that allowed it, with all else that its robots.txt says. They are empty for a turn at a host of another node.
    pub fn rules(&self) -> &Rules {
        &self.page.rules
    }

    /// See [`Lease::signature_headers`](crate::Lease::signature_headers).
    #[cfg(feature = "signing")]
    pub fn signature_headers(&self) -> HeaderMap {
        self.permit.signature_headers()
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
        !self.page.is_turn && (reply.costs_no_try() || reply.failure().is_some() && !is_last_try)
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
    /// It takes effect at the call, even if the future is dropped, and never waits for room. If the lease has run out,
    /// the result is still `Ok`, and [`Saving::is_late`] tells. Links after the first 2,048 are queued a moment later.
    pub fn finish<I>(self, reply: Reply, links: I) -> Saving
    where
        I: IntoIterator<Item: Into<Request>>,
    {
        let (Self { permit, page }, links) = (self, Links::of(links));
        permit.finish_by(&reply, |permit, state, time| {
            forget_redirect(permit, &page, &reply, state);
            let report = Report { rules: Some(&page.rules), ..Report::of(&reply) };
            if links.is_empty() || permit.is_late(state, time.now) {
                return permit.report(state, time, report);
            }
            let url = permit.url().clone();
            let parent =
                Parent { url: &url, depth: page.depth, lineage: lineage_of_links(permit, &reply, state) };
            links.admit_around(&parent, state, time, |state, new_links| {
                permit.report(state, time, Report { new_links, ..report });
            });
        })
    }

    /// Ends the request now, so that its host's delay starts and the host can go on, and leaves the page to be
    /// [settled](Unsettled::settle) once you have dealt with it. After a crash before that, it is fetched again.
    ///
    /// It gives `None` if nothing is left to settle: the URL [will be tried again](Self::will_retry), the lease had run
    /// out, or it was a turn's.
    pub fn end_request(self, reply: Reply) -> Result<Option<Unsettled>> {
        let leaves_unsettled = !self.will_retry(&reply);
        let (Self { permit, page }, mut lineage, mut held) = (self, None, None);
        let (handle, url) = (permit.handle().clone(), permit.url().clone());
        let saving = permit.finish_by(&reply, |permit, state, time| {
            forget_redirect(permit, &page, &reply, state);
            lineage = lineage_of_links(permit, &reply, state);
            permit.report(
                state,
                time,
                Report { rules: Some(&page.rules), leaves_unsettled, ..Report::of(&reply) },
            );
            held = permit.id().filter(|&id| state.scheduler.is_unsettled(id));
        });
        saving.now_or_never().transpose()?;
        Ok(held.map(|lease| Unsettled { handle, lease, url, page, reply, lineage, is_settled: false }))
    }

    /// Makes the lease last longer. See [`Lease::renew`](crate::Lease::renew).
    pub fn renew(&self, time: Duration) -> bool {
        self.permit.renew(time)
    }

    /// Gives the lease back. See [`Lease::release`](crate::Lease::release).
    pub fn release(self) -> Saving {
        self.permit.release()
    }
}

fn asked(url: &Url) -> Option<Asked> {
    Some(Asked::new(&Address::of(url).ok()?.url(), path_of(url)))
}

/// A page that has stopped redirecting can close no loop.
fn forget_redirect(permit: &Permit, page: &PageGrant, reply: &Reply, state: &mut State) {
    if page.is_revisit
        && reply.location.is_none()
        && let Some(asked) = asked(permit.url())
    {
        state.redirects.forget(asked);
    }
}

fn lineage_of_links(permit: &Permit, reply: &Reply, state: &State) -> Option<Lineage> {
    let lease = permit.id().filter(|_| state.scheduler.settings().avoids_traps)?;
    state.scheduler.lineage_of_links(lease, reply.digest)
}
