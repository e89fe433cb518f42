//! Leases, and those for a robots.txt.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use robots_policy::Timestamp;
use url::Url;

use super::page_lease::PageLease;
use super::pauses::Pauses;
use super::permit::{Grantor, Permit};
use super::saving::Saving;
use crate::driver::borrowing::Loan;
use crate::driver::handle::Handle;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::grant::{Grant, PageGrant, Target};
use crate::scheduler::reply::Reply;
use crate::scheduler::report::DelaySource;
use crate::scheduler::turns::letters::LentLease;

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
    robots_urls: Vec<Url>,
    /// For a turn: where it learns of the redirect that it must follow.
    redirect: Option<Arc<OnceLock<Url>>>,
}

/// Fails only if the store held a URL that was never added.
fn parse_stored(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|cause| {
        Error::new(ErrorKind::Damaged, format_args!("the stored URL {url:?} is damaged: {cause}"))
    })
}

impl Lease {
    pub(crate) fn new(handle: &Handle, grant: Grant, safe_until: Timestamp) -> Result<Self> {
        Self::of(handle, Grantor::Own { id: grant.lease, safe_until }, &grant.url, grant.target, grant.delay)
    }

    /// The rules of a page are not sent along with a lease that another node has lent.
    pub(crate) fn borrowed(handle: &Handle, loan: Loan, lent: LentLease) -> Result<Self> {
        let grantor = Grantor::Lender { loan: Box::new(loan), started: handle.clock.now() };
        let target = if lent.robots_urls.is_empty() {
            Target::Page(PageGrant::of_turn(Arc::default()))
        } else {
            Target::Robots(lent.robots_urls)
        };
        Self::of(handle, grantor, &lent.url, target, lent.delay)
    }

    fn of(
        handle: &Handle,
        grantor: Grantor,
        url: &str,
        target: Target,
        delay: (Duration, DelaySource),
    ) -> Result<Self> {
        let mut url = parse_stored(url)?;
        // It is the number of a variant, which is no part of the request.
        url.set_fragment(None);
        let permit = Permit::new(handle, grantor, url, delay);
        Ok(match target {
            Target::Page(page) => Self::Page(PageLease { permit, page }),
            Target::Robots(urls) => {
                let robots_urls = urls.iter().map(|url| parse_stored(url)).collect::<Result<_>>()?;
                Self::Robots(RobotsLease { permit, robots_urls, redirect: None })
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
        self.permit().url()
    }

    /// The headers that sign its request, made at the call. There are none without a [signer](crate::Builder::signer).
    #[cfg(feature = "signing")]
    pub fn signature_headers(&self) -> http::HeaderMap {
        self.permit().signature_headers()
    }

    /// The rest that its host was owed before this request, and whose wish that was.
    pub fn delay(&self) -> (Duration, DelaySource) {
        self.permit().delay()
    }

    /// Gives you, as soon as `finish` has been called, the pauses that its reply has caused.
    pub fn pauses(&self) -> Pauses {
        self.permit().pauses()
    }

    pub(super) fn has_run_out(&self) -> bool {
        self.permit().has_run_out()
    }

    /// Makes the lease last for at least this long from now, as for a download that keeps arriving. `false` if it has
    /// run out already.
    pub fn renew(&self, time: Duration) -> bool {
        self.permit().renew(time)
    }

    /// Reports the reply of either kind of lease, with no links.
    pub fn finish(self, reply: Reply) -> Saving {
        match self {
            Self::Robots(lease) => lease.finish(reply),
            Self::Page(lease) => lease.finish(reply, [""; 0]),
        }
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
    pub fn release(self) -> Saving {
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
        self.permit.url()
    }

    /// The robots.txt that this request is for. After a redirect it differs from [`url`](Self::url).
    pub fn robots_url(&self) -> &Url {
        self.robots_urls.first().unwrap_or(self.url())
    }

    /// Every robots.txt that the answer will stand for: that one, and each other origin's that the redirects have
    /// passed through.
    pub fn robots_urls(&self) -> &[Url] {
        &self.robots_urls
    }

    /// Resolves when the lease runs out. See [`Lease::expired`].
    pub async fn expired(&self) {
        self.permit.expired().await;
    }

    /// Reports the answer, with its [body](Reply::body), and resolves once that is saved. The frontier
    /// follows a redirect itself, with another lease.
    pub fn finish(self, reply: Reply) -> Saving {
        if let (Some(redirect), Some(target), None) = (&self.redirect, &reply.location, &reply.fault) {
            let _ = redirect.set(target.clone());
        }
        if matches!(reply.status, Some(200..300)) {
            self.permit.handle().compile_ahead(&reply.body, None);
        }
        self.check_body(&reply).map_or_else(Saving::refused, |()| self.permit.finish(&reply))
    }

    pub(super) fn tell_of_redirect(&mut self, redirect: Arc<OnceLock<Url>>) {
        self.redirect = Some(redirect);
    }

    /// Makes the lease last longer. See [`Lease::renew`].
    pub fn renew(&self, time: Duration) -> bool {
        self.permit.renew(time)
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
    pub fn release(self) -> Saving {
        self.permit.release()
    }
}
