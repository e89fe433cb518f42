use std::fmt;
use std::time::Duration;

use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue};
use robots_policy::{Rules, Timestamp};
use url::Url;

use crate::address::{Address, without_credentials};
use crate::dispatch::leases::LeaseId;
use crate::driver::receipts::Receipt;
use crate::driver::shared::State;
use crate::error::{Error, ErrorKind, Result};
use crate::format::current::Source;
use crate::grant::{Grant, PageGrant, Target};
use crate::handle::Handle;
use crate::intake::admit;
use crate::reply::{Fault, Reply};
use crate::request::Request;
use crate::scheduler::Report;

/// A lease that the crawl does not stay alive for has this long to answer, and looks this often whether it
/// has been asked back.
const GRACE_OF_A_RECALL: Duration = Duration::from_secs(1);

/// Permission for one request, to be made at once. Its host gets no other until it is finished.
///
/// A lease that is dropped or expires counts as a failed try: its URL returns to the queue and its host
/// rests as after any request. One that is [released](Lease::release) does not.
#[derive(Debug)]
#[must_use = "a lease that is dropped counts as a failed try"]
pub enum Lease {
    /// Fetch a robots.txt.
    Robots(RobotsLease),
    /// Fetch a page.
    Page(PageLease),
}

/// Permission to fetch a robots.txt, or one hop of a redirect towards it.
#[derive(Debug)]
#[must_use = "a lease that is dropped counts as a failed try"]
pub struct RobotsLease {
    permit: Permit,
    robots_url: Url,
}

/// Permission to fetch a page that its origin's rules allow.
#[derive(Debug)]
#[must_use = "a lease that is dropped counts as a failed try"]
pub struct PageLease {
    permit: Permit,
    page: PageGrant,
}

struct Permit {
    handle: Handle,
    id: LeaseId,
    url: Url,
    is_finished: bool,
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.as_str().fmt(f)
    }
}

impl Permit {
    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    async fn expired(&self) {
        // In a cluster the time moves back with each renewal of the node's claim.
        while let Some(at) = self.handle.drive(|state, time| self.valid_until(state, time.now)) {
            tokio::time::sleep_until(self.handle.clock.instant(at)).await;
        }
    }

    /// When to look again, or `None` if the lease has run out.
    fn valid_until(&self, state: &State, now: Timestamp) -> Option<Timestamp> {
        let leases = state.scheduler.leases();
        let lease = leases.get(self.id)?;
        let mut until = state.scheduler.expiry(lease);
        if !lease.is_awaited {
            let from = if leases.is_recalled(self.id) { lease.started } else { now };
            until = until.min(from + GRACE_OF_A_RECALL);
        }
        (until > now).then_some(until)
    }

    fn check_sender(&self, reply: &Reply) -> Result<()> {
        let Some(sender) = reply.url.as_deref().filter(|&sender| sender != self.url.as_str()) else {
            return Ok(());
        };
        if Address::parse(sender) == Address::of(&self.url) {
            return Ok(());
        }
        let (leased, sender) = (&self.url, without_credentials(sender));
        let why = format_args!(
            "the lease for {leased} was answered by {sender}: the client followed a redirect, unchecked by \
             robots.txt and unpaced; turn its redirects off, and queue the target with `PageLease::redirect`"
        );
        Err(Error::new(ErrorKind::FollowedRedirect, why))
    }

    /// `links` come with their default depth.
    fn finish(
        mut self,
        reply: &Reply,
        rules: Option<&Rules>,
        (links, depth): (&[Request], u32),
    ) -> Result<(Receipt, Handle)> {
        self.check_sender(reply)?;
        self.is_finished = true;
        self.handle.update(|state, time| {
            state.check_open()?;
            if !links.is_empty() && state.scheduler.leases().get(self.id).is_some() {
                links.iter().for_each(|link| _ = admit(state, link, Source::Link, depth, time));
            }
            let report = Report {
                reply,
                retry_after: reply.retry_after(|| time.to_wall(time.now)),
                answered_at: reply.made_at.map(|moment| self.handle.clock.time_of(moment)),
                rules,
            };
            state.scheduler.finish(self.id, self.host(), report, time.now);
            Ok((state.receipt(), self.handle.clone()))
        })
    }

    fn release(self) -> impl Future<Output = Result<()>> + Send {
        saved(self.finish(&Reply::of_fault(Fault::Released), None, (&[], 0)))
    }
}

/// The handle is held so that the crawl stays open until then.
async fn saved(finished: Result<(Receipt, Handle)>) -> Result<()> {
    let (receipt, _handle) = finished?;
    receipt.await.map(drop)
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        self.handle.update(|state, time| {
            if state.check_open().is_ok() {
                state.scheduler.finish(
                    self.id,
                    self.host(),
                    Report::of(&Reply::of_fault(Fault::Abandoned)),
                    time.now,
                );
            }
        });
    }
}

/// Fails only if the store held a URL that was never added.
fn parse_stored(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|cause| {
        Error::new(ErrorKind::Damaged, format_args!("the stored URL {url:?} is damaged: {cause}"))
    })
}

impl Lease {
    pub(crate) fn new(handle: &Handle, grant: Grant) -> Result<Self> {
        let permit = Permit {
            handle: handle.clone(),
            id: grant.lease,
            url: parse_stored(&grant.url)?,
            is_finished: false,
        };
        Ok(match grant.target {
            Target::Page(page) => Self::Page(PageLease { permit, page }),
            Target::Robots(first_url) => {
                Self::Robots(RobotsLease { permit, robots_url: parse_stored(&first_url)? })
            }
        })
    }

    fn permit(&self) -> &Permit {
        match self {
            Self::Robots(lease) => &lease.permit,
            Self::Page(lease) => &lease.permit,
        }
    }

    /// The URL to fetch, without following redirects.
    pub fn url(&self) -> &Url {
        &self.permit().url
    }

    /// Resolves when the lease runs out. Abandon the request then, since its host may be leased again.
    ///
    /// It also resolves if this is a retry that the crawl does not stay alive for, and nothing else is left.
    /// Abandoning such a request costs no try.
    pub async fn expired(&self) {
        self.permit().expired().await;
    }

    /// Gives the lease back at the cost of no try, as when you are shutting down or your output has failed.
    ///
    /// The URL stays at the front of its queue. The host rests for its delay, since the request may have been
    /// sent. It takes effect at the call, and resolves once that is saved.
    pub fn release(self) -> impl Future<Output = Result<()>> + Send {
        match self {
            Self::Robots(RobotsLease { permit, .. }) | Self::Page(PageLease { permit, .. }) => {
                permit.release()
            }
        }
    }
}

impl RobotsLease {
    /// The URL to fetch, without following redirects.
    pub fn url(&self) -> &Url {
        &self.permit.url
    }

    /// The robots.txt that this request is for. After a redirect it differs from [`url`](Self::url).
    pub fn robots_url(&self) -> &Url {
        &self.robots_url
    }

    /// Reports the answer, with its [body](Reply::body), and resolves once that is saved. The frontier
    /// follows a redirect itself, with another lease.
    pub fn finish(self, reply: Reply) -> impl Future<Output = Result<()>> + Send {
        saved(self.check_body(&reply).and_then(|()| self.permit.finish(&reply, None, (&[], 0))))
    }

    /// A file whose body was left out would read as one that allows everything.
    fn check_body(&self, reply: &Reply) -> Result<()> {
        let is_a_file = reply.fault.is_none() && matches!(reply.status, Some(200..300));
        if is_a_file && reply.lacks_its_body {
            let why = format_args!(
                "the reply for {} has a body, which was not given; pass it to `Reply::body`",
                self.url()
            );
            return Err(Error::new(ErrorKind::InvalidInput, why));
        }
        Ok(())
    }

    /// Gives the lease back. See [`Lease::release`].
    pub fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.permit.release()
    }
}

impl PageLease {
    /// The URL to fetch, without following redirects.
    pub fn url(&self) -> &Url {
        &self.permit.url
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

    /// The rules that allowed it, with all else that its robots.txt says.
    pub fn rules(&self) -> &Rules {
        &self.page.rules
    }

    /// The headers that make a revisit conditional. On a first visit there are none.
    pub fn conditional_headers(&self) -> HeaderMap {
        let headers = [(IF_NONE_MATCH, &self.page.etag), (IF_MODIFIED_SINCE, &self.page.last_modified)];
        let given = headers.into_iter().filter(|(_, value)| !value.is_empty());
        given.filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?))).collect()
    }

    /// Whether finishing with this reply would have the URL tried again. If not, its fate is settled,
    /// and this is the moment to write it to your own output.
    pub fn will_retry(&self, reply: &Reply) -> bool {
        reply.costs_no_try() || reply.failure().is_some() && !reply.is_final() && !self.page.is_last_try
    }

    /// The target, if the reply is a redirect. Give it to [`finish`](Self::finish) as a link to follow it.
    ///
    /// It has this URL's depth, priority and data. The eleventh hop in a row is refused.
    pub fn redirect(&self, reply: &Reply) -> Option<Request> {
        let target =
            Request::from(reply.location.as_ref()?).depth(self.page.depth).priority(self.page.priority);
        Some(Request { hops: self.page.hops.saturating_add(1), ..target.data(&self.page.data) })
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
        saved(self.permit.finish(&reply, Some(&self.page.rules), (&links, self.page.depth.saturating_add(1))))
    }

    /// Gives the lease back. See [`Lease::release`].
    pub fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.permit.release()
    }
}
