//! Fetching the URL of a lease, for as long as the lease and the run last.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use polite_frontier::Lease;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::watch;
use url::Url;

use super::hooks::{HeaderHook, RequestHook};
use super::keeper::Keeper;
use super::request_reporter::{RequestReporter, Unreported};
use crate::error::Result;
use crate::fetch::budget::Claim;
use crate::fetch::dialer::Guard;
use crate::fetch::download::Destination;
use crate::fetch::exchange::Exchange;
use crate::fetch::fault::Fault;
use crate::fetch::limit::Limit;
use crate::fetch::{Client, Get};
use crate::record::request::Identity;

/// Once the run is stopped, a request that brings nothing for this long is given back.
const SILENCE_AFTER_A_STOP: Duration = Duration::from_secs(3);
const BETWEEN_WARNINGS: Duration = Duration::from_mins(1);

const RENEWAL: Duration = Duration::from_mins(5);
const BETWEEN_RENEWALS: Duration = Duration::from_secs(20);

/// Keeps a lease from running out during work that has time-outs of its own.
pub(crate) async fn renewing<T>(renew: impl Fn(Duration) -> bool, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(BETWEEN_RENEWALS, &mut work).await {
            Ok(result) => return result,
            Err(_) => _ = renew(RENEWAL),
        }
    }
}

/// The run was stopped while the host was silent.
pub(crate) struct Stopped;

/// What to fetch, and how.
pub(crate) struct Order<'a> {
    pub(crate) lease: &'a Lease,
    pub(crate) headers: HeaderMap,
    pub(crate) limit: Limit,
    /// It is the lease's, or that of a file that its origin must be asked for first.
    pub(crate) url: &'a Url,
    pub(crate) guard: Guard,
    /// `None` for a body that is only for us.
    pub(crate) keeper: Option<&'a Keeper>,
}

pub(crate) struct Fetcher {
    client: Arc<Client>,
    user_agent: HeaderValue,
    header_hook: Option<Box<HeaderHook>>,
    reporter: Option<Arc<RequestReporter>>,
    is_stopped: watch::Sender<bool>,
    /// For how long in all the caller's code has kept every request from running.
    frozen_for: Mutex<Duration>,
    last_warning: Mutex<Option<Instant>>,
}

impl Fetcher {
    pub(crate) fn new(
        client: Arc<Client>,
        agent: &str,
        header_hook: Option<Box<HeaderHook>>,
        request_hook: Option<Mutex<Box<RequestHook>>>,
    ) -> Result<Self> {
        let user_agent = client.user_agent(agent)?;
        let (is_stopped, frozen_for, last_warning) = Default::default();
        let identity = Identity {
            agent: agent.to_owned(),
            user_agent: String::from_utf8_lossy(user_agent.as_bytes()).into_owned(),
            contact: client.contact().map(str::to_owned),
        };
        let reporter = request_hook.map(|hook| Arc::new(RequestReporter::new(hook, identity)));
        Ok(Self { client, user_agent, header_hook, reporter, is_stopped, frozen_for, last_warning })
    }

    /// Fails if a request could not be reported.
    pub(crate) fn check_reports(&self) -> Result<()> {
        self.reporter.as_deref().map_or(Ok(()), RequestReporter::check)
    }

    pub(crate) fn reporter(&self) -> Option<Arc<RequestReporter>> {
        self.reporter.clone()
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.send_replace(true);
    }

    pub(crate) async fn stopped(&self) {
        let _ = self.is_stopped.subscribe().wait_for(|&is_stopped| is_stopped).await;
    }

    /// Runs the caller's code. If that takes the only thread, its time is not counted against any host.
    pub(crate) fn excuse<T>(&self, blocking: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), blocking());
        if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            *self.frozen_for.lock() += started.elapsed();
        }
        result
    }

    pub(crate) fn user_agent(&self) -> &HeaderValue {
        &self.user_agent
    }

    /// The signature and the caller's headers, which are not recorded.
    pub(crate) fn own_headers(&self, lease: &Lease, url: &Url) -> HeaderMap {
        let mut headers = lease.signature_headers();
        self.header_hook.iter().for_each(|hook| hook(url, &mut headers));
        headers
    }

    pub(crate) fn begin_report(&self, lease: &Lease, url: &Url) -> Option<Unreported> {
        self.reporter.as_ref().map(|reporter| reporter.begin(lease, url))
    }

    pub(crate) async fn fetch(
        &self,
        order: Order<'_>,
        claim: &mut Claim,
    ) -> Result<(Result<Exchange, Fault>, Option<Unreported>), Stopped> {
        let Order { lease, url, mut headers, limit, guard, keeper } = order;
        headers.insert(USER_AGENT, self.user_agent.clone());
        let (has_progressed, frozen_before) = (&AtomicBool::new(false), *self.frozen_for.lock());
        let (own_headers, disk) =
            (self.own_headers(lease, url), keeper.and_then(|keeper| keeper.disk_plan(url)));
        let destination =
            &|response: &_| keeper.map_or(Destination::Memory, |keeper| keeper.destination(response));
        let get = Get { url, headers, own_headers, limit, guard, disk, destination, claim, has_progressed };
        let mut report = self.begin_report(lease, url);
        let mut fetched = tokio::select! {
            biased;
            // First, so that a process that was frozen past its lease sends nothing when it thaws.
            () = lease.expired() => Err(Fault::Passing("its lease ran out".into())),
            fetched = renewing(|time| lease.renew(time), self.client.get(get)) => fetched,
            () = self.silent_after_a_stop(has_progressed) => return Err(Stopped),
        };
        if let Some(report) = &mut report {
            report.end(&fetched);
        }
        match &mut fetched {
            Ok(exchange) => {
                exchange.took = exchange.took.saturating_sub(*self.frozen_for.lock() - frozen_before)
            }
            Err(Fault::Ours(why)) => self.warn(why),
            Err(_) => {}
        }
        Ok((fetched, report))
    }

    async fn silent_after_a_stop(&self, has_progressed: &AtomicBool) {
        self.stopped().await;
        has_progressed.store(true, Relaxed);
        while has_progressed.swap(false, Relaxed) {
            tokio::time::sleep(SILENCE_AFTER_A_STOP).await;
        }
    }

    pub(crate) fn warn(&self, why: &str) {
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
            *last_warning = Some(Instant::now());
            tracing::warn!("{why}; requests wait, and this counts against no site");
        }
    }
}
