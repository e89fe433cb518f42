//! Waiting until one request, which is in no queue, may be made.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use robots_policy::Timestamp;
use url::Url;

use super::lease::Lease;
use super::no_turn::NoTurn;
use super::page_lease::PageLease;
use crate::driver::borrowing::Loan;
use crate::driver::handle::Handle;
use crate::driver::turns;
use crate::error::{Error, ErrorKind};
use crate::scheduler::host::hops::ROBOTS_TXT;
use crate::scheduler::reply::Reply;
use crate::scheduler::turns::letters::LoanAnswer;
use crate::scheduler::turns::question::{Answer, Question, Rejection, Want};
use crate::url::address::Address;
use crate::url::refusal::Refusal;

/// A turn stops waiting for another node this long after its deadline, by which that should have answered.
const WAIT_FOR_A_LENDER: Duration = Duration::from_secs(4);

/// The wish to make one request. See [`Frontier::turn`](crate::Frontier::turn).
///
/// Its futures are cancel-safe: dropping one gives up its place, and costs the host nothing.
#[must_use = "a turn does nothing unless it is waited for"]
pub struct Turn {
    handle: Handle,
    address: Result<Address, Refusal>,
    since: Timestamp,
    longest_wait: Duration,
    lease_time: Duration,
    waits_for_retries: bool,
    /// Where the last request for our robots.txt was redirected to, if it was.
    redirect: Arc<OnceLock<Url>>,
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Turn").field(&self.address.as_ref().map(Address::url)).finish()
    }
}

impl Turn {
    pub(crate) fn new(handle: Handle, url: &str) -> Self {
        let (longest_wait, lease_time) = {
            let state = handle.lock();
            (state.scheduler.settings().max_wait, state.scheduler.lease_time())
        };
        let (address, since) = (Address::parse(url), handle.clock.now());
        Self {
            handle,
            address,
            since,
            longest_wait,
            lease_time,
            waits_for_retries: true,
            redirect: Arc::default(),
        }
    }

    /// Gives up with [`NoTurn::Later`] after this long, or at once if the host is paused for longer. The default is
    /// [`Builder::max_wait`](crate::Builder::max_wait).
    pub fn longest_wait(mut self, wait: Duration) -> Self {
        self.longest_wait = wait;
        self
    }

    /// How long its leases last unless they are [renewed](Lease::renew). Give it your client's time-out, if that is longer
    /// than [`Builder::lease_time`](crate::Builder::lease_time).
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.lease_time = time;
        self
    }

    /// Whether to wait for the first three retries of a robots.txt that is failing, as it does by default.
    pub fn wait_for_retries(mut self, wait: bool) -> Self {
        self.waits_for_retries = wait;
        self
    }

    /// Waits for the lease of its URL. If robots.txt must be read first, `fetch_robots` makes that request, without
    /// following redirects, and gives the reply with its body.
    pub async fn wait(
        mut self,
        mut fetch_robots: impl AsyncFnMut(&Lease) -> Reply,
    ) -> Result<PageLease, NoTurn> {
        loop {
            match self.next_lease().await? {
                Lease::Page(lease) => return Ok(lease),
                lease => {
                    let reply = fetch_robots(&lease).await;
                    lease.finish(reply).await?;
                }
            }
        }
    }

    /// One step of [`wait`](Self::wait). If it gives the lease of a robots.txt, finish that and call this again.
    pub async fn next_lease(&mut self) -> Result<Lease, NoTurn> {
        loop {
            if let Some(lease) = self.advance(Want::Page).await? {
                return Ok(lease);
            }
        }
    }

    /// As [`next_lease`](Self::next_lease), but it gives `None` as soon as the rules of the URL's origin are known, and
    /// takes no turn for the URL itself. [`explain`](crate::Frontier::explain) then has the file.
    pub async fn next_robots_lease(&mut self) -> Result<Option<Lease>, NoTurn> {
        self.advance(Want::Rules).await
    }

    async fn advance(&mut self, want: Want) -> Result<Option<Lease>, NoTurn> {
        let address = self.address.clone().map_err(NoTurn::Refused)?;
        if self.handle.lock().scheduler.settings().is_console {
            return Err(Error::new(ErrorKind::InvalidInput, "a console gives no turns").into());
        }
        if self.handle.lock().scheduler.settings().exclusions.blocks(address.host(), address.path()) {
            return Err(NoTurn::Blocked);
        }
        let robots_url = address.site.url(address.host(), ROBOTS_TXT);
        let mut lease = None;
        if let Some(target) = self.redirect.get().and_then(|target| Address::of(target).ok()) {
            lease = self.ask(target, Want::Hop).await?;
        }
        if lease.is_none() {
            self.redirect = Arc::default();
            lease = self.ask(address, want).await?;
        }
        // Another site's hop may be queued before ours. The turn then stays at that host.
        if let Some(Lease::Robots(lease)) = &mut lease
            && (self.redirect.get().is_none()
                || lease.robots_urls().iter().any(|url| url.as_str() == robots_url))
        {
            self.redirect = Arc::default();
            lease.tell_of_redirect(self.redirect.clone());
        }
        Ok(lease)
    }

    /// `None` if what is wanted needs no lease.
    async fn ask(&self, address: Address, want: Want) -> Result<Option<Lease>, NoTurn> {
        let Self { since, lease_time, waits_for_retries, .. } = *self;
        let question = Question {
            address,
            want,
            since,
            deadline: since + self.longest_wait,
            lease_time,
            waits_for_retries,
        };
        loop {
            let answered = if turns::is_here(&self.handle, question.address.host()) {
                self.ask_here(&question).await?
            } else {
                self.borrow(&question).await?
            };
            if let Some(lease) = answered {
                return Ok(lease);
            }
        }
    }

    /// `None` if the question must be asked again.
    async fn ask_here(&self, question: &Question) -> Result<Option<Option<Lease>>, NoTurn> {
        Ok(match turns::ask(&self.handle, question.clone()).await? {
            Some(Answer::Granted(grant)) => {
                let lease = Lease::new(&self.handle, *grant, Timestamp::ZERO)?;
                self.unless_run_out(lease).map(Some)
            }
            Some(Answer::Done) => Some(None),
            Some(Answer::Rejected(rejection)) => return Err(rejection.into()),
            None => None,
        })
    }

    /// `None` if the question must be asked again.
    async fn borrow(&self, question: &Question) -> Result<Option<Option<Lease>>, NoTurn> {
        let host = question.address.host();
        let mut loan = Loan::new(&self.handle, host);
        let give_up_at = question.deadline.max(self.handle.clock.now()) + WAIT_FOR_A_LENDER;
        while !turns::is_here(&self.handle, host) {
            match loan.ask(question).await? {
                Some(LoanAnswer::Granted(lent)) => {
                    return Ok(self.unless_run_out(Lease::borrowed(&self.handle, loan, lent)?).map(Some));
                }
                Some(LoanAnswer::Done) => return Ok(Some(None)),
                Some(LoanAnswer::Rejected(rejection)) => return Err(rejection.into()),
                None if self.handle.clock.now() >= give_up_at => {
                    return Err(Rejection::Later { hold: None, wait: WAIT_FOR_A_LENDER }.into());
                }
                None => {}
            }
        }
        Ok(None)
    }

    /// A lease is granted while its caller sleeps, and may have run out by the time that it wakes.
    fn unless_run_out(&self, lease: Lease) -> Option<Lease> {
        if lease.has_run_out() {
            drop(lease.finish(Reply::unused()));
            return None;
        }
        Some(lease)
    }
}
