//! Making other programs' requests, each at its host's next turn.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use http::{Method, Request, Response};
use hyper::body::Incoming;
use polite_frontier::{Frontier, Lease, NoTurn, Turn};
use tokio::sync::RwLock;
use url::Url;

use super::figures::Figures;
use super::relayed::{self, Answer, NotRelayed, RelayedBody};
use crate::error::{Error, Result};
use crate::fetch::fault::Fault;
use crate::record::Record;
use crate::visit::Visit;
use crate::visit::fetcher::renewing;
use crate::visit::visitor::Visitor;

const UPKEEP_EVERY: Duration = Duration::from_secs(1);

type Output = dyn Fn(&Record) -> io::Result<()> + Send + Sync;

struct Shared {
    visitor: Arc<Visitor>,
    figures: Arc<Figures>,
    output: Box<Output>,
    failure: parking_lot::Mutex<Option<Error>>,
    /// Each request holds this for reading until its lease is finished.
    in_flight: Arc<RwLock<()>>,
}

/// The sending half of a proxy. See [`Crawler::relay`](crate::Crawler::relay). Clones are handles to the same one.
#[derive(Clone)]
pub struct Relay(Arc<Shared>);

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Relay").field(self.frontier()).finish()
    }
}

impl Relay {
    pub(super) fn new(visitor: &Arc<Visitor>, figures: &Arc<Figures>, output: Box<Output>) -> Self {
        Self(Arc::new(Shared {
            visitor: visitor.clone(),
            figures: figures.clone(),
            output,
            failure: Default::default(),
            in_flight: Arc::default(),
        }))
    }

    /// The frontier underneath.
    pub fn frontier(&self) -> &Frontier {
        &self.0.visitor.frontier
    }

    fn turn(&self, url: &Url) -> Turn {
        self.frontier().turn(url).wait_for_retries(false)
    }

    /// Sends a request to `url` at its host's next turn, with its own method, headers and body. It follows no redirect and
    /// repeats nothing. Take hop-by-hop headers off both the request and the response yourself.
    ///
    /// Dropping the future gives up its place.
    pub async fn send(
        &self,
        url: &Url,
        request: Request<Incoming>,
    ) -> Result<Response<RelayedBody>, NotRelayed> {
        let (mut turn, visitor) = (self.turn(url), &self.0.visitor);
        loop {
            relayed::check_usage(visitor, visitor.reservations.usage(url))?;
            match turn.next_lease().await? {
                Lease::Page(page) if visitor.reservations.due_before(&page).is_none() => {
                    // Its file may have been read while this waited.
                    if let Err(reserved) = relayed::check_usage(visitor, visitor.reservations.usage(url)) {
                        drop(
                            page.finish(
                                polite_frontier::Reply::refused(&reserved).without_request(),
                                [""; 0],
                            ),
                        );
                        return Err(reserved);
                    }
                    let (client, answer) = oneshot::channel();
                    self.spawn(Box::pin(self.clone().exchange(
                        Lease::Page(page),
                        url.clone(),
                        request,
                        client,
                    )));
                    return answer
                        .await
                        .unwrap_or_else(|_| Err(NotRelayed::Failed("its lease ran out".into())));
                }
                lease => self.visit(lease).await,
            }
        }
    }

    /// Reads the robots.txt of a URL's origin, unless a copy is fresh. [`explain`](Frontier::explain) then has it.
    pub async fn read_robots_txt(&self, url: &Url) -> Result<(), NoTurn> {
        let mut turn = self.turn(url);
        while let Some(lease) = turn.next_robots_lease().await? {
            self.visit(lease).await;
        }
        Ok(())
    }

    /// Closes idle connections and sets gauges, and resolves only if an output fails.
    pub async fn keep_up(&self) -> Error {
        loop {
            let Shared { visitor, figures, failure, .. } = &*self.0;
            if let Some(error) = visitor.fetcher.check_reports().err().or(failure.lock().take()) {
                return error;
            }
            visitor.fetcher.client().close_stale_connections();
            figures.update_gauges(&visitor.frontier);
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    }

    /// Resolves once no request is in flight.
    pub async fn drained(&self) {
        drop(self.0.in_flight.write().await);
    }

    /// A request runs on a task of its own, so that what its site says is heard even if its client hangs up.
    fn spawn(
        &self,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let (shared, in_flight) = (self.0.clone(), self.0.in_flight.clone().try_read_owned());
        tokio::spawn(async move {
            if let Err(error) = request.await {
                shared.failure.lock().get_or_insert(error);
            }
            drop(in_flight);
        })
    }

    /// Makes a request of our own, such as one for a robots.txt.
    fn visit(&self, lease: Lease) -> impl Future<Output = ()> + use<> {
        let shared = self.0.clone();
        let visit = async move {
            let visit = Visit::new(lease, shared.visitor.budget.claim(), Arc::default());
            let Some(mut visit) = shared.visitor.clone().visit(visit).await? else { return Ok(()) };
            let written = visit.take_record().map_or(Ok(()), |record| (shared.output)(&record));
            visit.finish().await?;
            written.map_err(Error::Output)
        };
        self.spawn(Box::pin(visit)).map(drop)
    }

    async fn exchange(
        self,
        lease: Lease,
        url: Url,
        request: Request<Incoming>,
        client: oneshot::Sender<Answer>,
    ) -> Result<()> {
        let (Shared { visitor, figures, output, .. }, Lease::Page(page)) = (&*self.0, &lease) else {
            return Ok(());
        };
        let (mut report, is_a_get) =
            (visitor.fetcher.begin_report(&lease, lease.url()), request.method() == Method::GET);
        let exchanged = tokio::select! {
        biased;
        () = lease.expired() => Err(Fault::Passing("its lease ran out".into())),
        exchanged = renewing(|time| lease.renew(time), relayed::exchange(visitor, &lease, &url, request, client)) => exchanged,
        };
        report.iter_mut().for_each(|report| report.end(&exchanged));
        let (reply, record) = match exchanged {
            Ok(exchange) => relayed::read(visitor, page, exchange).await,
            Err(fault) => (fault.reply(), None),
        };
        record.iter().for_each(|record| figures.count_record(record));
        // It is archived before its host is let go, since the next request for its URL would use the same place on disk.
        let write = async {
            let Some(mut record) = record.filter(|_| is_a_get) else { return Ok(()) };
            if visitor.keeper.wishes.is_archiving {
                visitor.keeper.prepare_archive(&mut record, None).await?;
            }
            output(&record)
        };
        let written = renewing(|time| lease.renew(time), write).await;
        let report =
            report.and_then(|report| report.complete(&lease, &reply, None, visitor.frontier.agent()));
        let finish = || drop(lease.finish(reply));
        match report {
            Some(report) => report.report_after(finish),
            None => finish(),
        }
        written.map_err(Error::Output)
    }
}
