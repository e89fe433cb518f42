//! One request of another program, from its lease to the end of its response.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::SinkExt;
use futures::channel::{mpsc, oneshot};
use http::header::{ACCEPT_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use polite_frontier::{Lease, NoTurn, PageLease, Reply};
use robots_policy::Usage;
use tokio::time::{Instant, timeout};

use crate::fetch::decoding::decode_body;
use crate::fetch::exchange::{Ending, Exchange};
use crate::fetch::fault::Fault;
use crate::fetch::limit::Limit;
use crate::fetch::relaying::Relaying;
use crate::read::challenge::is_challenge;
use crate::read::content::Content;
use crate::record::Record;
use crate::record::describe::{describe, directives_of, reservation_against, usage_of};
use crate::visit::readers::read_page;
use crate::visit::visitor::Visitor;

/// Beyond one time-out, a client must take this many bytes a second on average, since its host waits meanwhile.
const LEAST_RATE_OF_A_CLIENT: f64 = 65_536.0;
/// So much of a body is decompressed, to tell a challenge or a reservation.
const LOOKED_AT: usize = 256 << 10;

/// The body of a relayed response. It ends with an error if the site's does.
pub type RelayedBody = StreamBody<mpsc::Receiver<io::Result<Frame<Bytes>>>>;

/// Why a [`Relay`](crate::Relay) has no response to pass on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotRelayed {
    /// The frontier has given no turn.
    #[error(transparent)]
    NoTurn(#[from] NoTurn),
    /// The page is reserved against a purpose of the crawl.
    #[error("{0}")]
    Reserved(String),
    /// Its address may not be dialled.
    #[error("{0}")]
    Refused(String),
    /// The site did not answer in time.
    #[error("{0}")]
    TimedOut(String),
    /// The site could not be reached, or its answer could not be read.
    #[error("{0}")]
    Failed(String),
}

impl NotRelayed {
    fn of(fault: &Fault) -> Self {
        match fault.clone() {
            Fault::Refused(why) => Self::Refused(why),
            Fault::TimedOut(why) | Fault::SilentAddress(why) => Self::TimedOut(why),
            Fault::Passing(why) | Fault::Interrupted(why) | Fault::Ours(why) => Self::Failed(why),
        }
    }
}

pub(super) type Answer = Result<Response<RelayedBody>, NotRelayed>;

pub(super) fn check_usage(visitor: &Visitor, usage: Usage) -> Result<(), NotRelayed> {
    reservation_against(visitor.frontier.agent(), usage).map(NotRelayed::Reserved).map_or(Ok(()), Err)
}

/// Makes sure that the site sees the name whose rules were applied.
fn name_the_agent(visitor: &Visitor, headers: &mut HeaderMap) {
    let (name, ours) = (visitor.frontier.agent().name(), visitor.fetcher.user_agent().as_bytes());
    let has_the_name = |header: &[u8]| {
        header
            .split(|&byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(&byte))
            .any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    let theirs = headers.get(USER_AGENT).map_or(&[][..], HeaderValue::as_bytes);
    if !has_the_name(theirs) {
        let joined = [theirs, if has_the_name(ours) { ours } else { name.as_bytes() }].join(&b' ');
        HeaderValue::from_bytes(joined.trim_ascii())
            .into_iter()
            .for_each(|value| _ = headers.insert(USER_AGENT, value));
    }
}

/// The tools that replay archives cannot read zstd.
fn ask_for_no_zstd(headers: &mut HeaderMap) {
    let Some(codings) = headers.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok()) else { return };
    let others: Vec<_> =
        codings.split(',').filter(|coding| !coding.trim_start().starts_with("zstd")).collect();
    HeaderValue::from_str(others.join(",").trim())
        .into_iter()
        .for_each(|value| _ = headers.insert(ACCEPT_ENCODING, value));
}

/// Makes the request, gives its response to `client`, and returns the exchange once the body has passed.
///
/// `url` is the lease's as the client has spelt it.
pub(super) async fn exchange(
    visitor: &Visitor,
    lease: &Lease,
    url: &url::Url,
    mut request: Request<Incoming>,
    client: oneshot::Sender<Answer>,
) -> Result<Exchange, Fault> {
    let is_archived = visitor.keeper.wishes.is_archiving && request.method() == Method::GET;
    name_the_agent(visitor, request.headers_mut());
    if is_archived {
        ask_for_no_zstd(request.headers_mut());
    }
    let own_headers = visitor.fetcher.own_headers(lease, url);
    let mut relaying =
        match visitor.fetcher.client().relay(url, request, own_headers, visitor.guard(url)).await {
            Ok(relaying) => relaying,
            Err(fault) => {
                let _ = client.send(Err(NotRelayed::of(&fault)));
                return Err(fault);
            }
        };
    if let Err(reserved) = check_usage(visitor, stated_usage(visitor, &relaying.response.headers)) {
        let why = reserved.to_string();
        let _ = client.send(Err(reserved));
        return relaying.finish(Ending::Stopped(why)).await;
    }
    relaying.keep_all(visitor.keeper.disk_plan(url).filter(|_| is_archived));
    let (mut frames, body) = mpsc::channel(1);
    let _ = client.send(Ok(Response::from_parts(relaying.response.clone(), StreamBody::new(body))));
    let ending = pass_on(&mut relaying, &mut frames, visitor.fetcher.client().timeout()).await;
    if let Ending::BrokeOff(why) | Ending::TimedOut(why) | Ending::Stopped(why) = &ending {
        // A new sender always has room for one.
        let _ = frames.clone().try_send(Err(io::Error::other(why.clone())));
    }
    drop(frames);
    relaying.finish(ending).await
}

fn stated_usage(visitor: &Visitor, headers: &HeaderMap) -> Usage {
    let mut usage = usage_of(headers);
    usage.add(directives_of(headers, visitor.frontier.agent()).usage);
    usage
}

async fn pass_on(
    relaying: &mut Relaying<'_>,
    frames: &mut mpsc::Sender<io::Result<Frame<Bytes>>>,
    grace: Duration,
) -> Ending {
    let (mut patience, mut is_gone) = (grace, false);
    loop {
        let frame = match relaying.next().await {
            Ok(_) if is_gone => return Ending::Stopped("the client hung up".into()),
            Ok(frame) => frame,
            Err(ending) => return ending,
        };
        let (began, bytes) = (Instant::now(), frame.data_ref().map_or(0, Bytes::len));
        patience = patience
            .saturating_add(Duration::from_secs_f64(bytes as f64 / LEAST_RATE_OF_A_CLIENT))
            .min(grace);
        match timeout(patience, frames.feed(Ok(frame))).await {
            Ok(sent) => is_gone = sent.is_err(),
            Err(_) => return Ending::Stopped("the client read too slowly".into()),
        }
        patience = patience.saturating_sub(began.elapsed());
        relaying.excuse(began.elapsed());
    }
}

/// What an exchange means for its host, and its record unless it is a challenge.
pub(super) async fn read(visitor: &Visitor, page: &PageLease, exchange: Exchange) -> (Reply, Option<Record>) {
    let (reply, agent) = (exchange.reply(), visitor.frontier.agent());
    let body = decode_body(&exchange, Limit::of(LOOKED_AT), &mut visitor.budget.claim()).await;
    if reply.is_challenge() || is_challenge(exchange.response.status, &body.bytes) {
        return (reply.challenged(), None);
    }
    let mut record =
        Record { elapsed: Some(exchange.took), time: exchange.sent_at, ..visitor.new_record(page, &reply) };
    if describe(&mut record, &exchange, body, agent) == Content::Html && !agent.purposes().is_empty() {
        record
            .usage
            .add(read_page(page.url(), &exchange.response.headers, &record.body, agent).directives.usage);
    }
    record.withheld = check_usage(visitor, record.usage).is_err();
    (record.size, record.exchange) = (Some(exchange.received), Some(Box::new(exchange)));
    (reply, Some(record))
}
