//! Taking URLs in: from an iterator, from a sink, or as a page's links.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use futures::{FutureExt, Sink};
use robots_policy::Timestamp;

use super::request::{Added, LARGEST_TRACKED_DATA, Request, Tracking};
use crate::clock::{Reading, timestamp};
use crate::driver::handle::Handle;
use crate::driver::receipts::Receipt;
use crate::driver::shared::State;
use crate::driver::{loading, reading};
use crate::error::{Error, Result};
use crate::format::current::{Arrival, Entry, Lineage, NO_HOST, Redirected, Site, Source};
use crate::scheduler::Scheduler;
use crate::scheduler::host::intake::Admission;
use crate::scheduler::notices::notice::{Notice, Reason};
use crate::scheduler::reads::Awaited;
use crate::url::address::LONGEST_URL;
use crate::url::redirect::Course;
use crate::url::refusal::Refusal;
use crate::url::traps::LinkShapes;

/// URLs that `add` takes in under one hold of the lock.
const ADDED_AT_ONCE: usize = 512;

/// Where some requests come from.
pub(crate) struct Sender {
    pub(crate) source: Source,
    /// The default for a request without one.
    pub(crate) depth: u32,
    /// For the links of a page, if traps are avoided.
    pub(crate) page: Option<LinkingPage>,
}

pub(crate) struct LinkingPage {
    pub(crate) host: String,
    pub(crate) shapes: LinkShapes,
    pub(crate) lineage: Option<Lineage>,
}

const ADDED: Sender = Sender { source: Source::Added, depth: 0, page: None };

/// Takes a request in at once. Its host may tell only later whether it is new.
pub(crate) fn admit(
    scheduler: &mut Scheduler,
    request: &Request,
    sender: &Sender,
    time: Reading,
) -> Admission {
    match arrival_of(request, sender, time) {
        Ok(arrival) => scheduler.add(&arrival, time.now),
        Err(refusal) => refuse(scheduler, request, sender, refusal, time),
    }
}

/// Takes in a request that has been added, unless something must be read to tell whether it is new.
fn try_admit(scheduler: &mut Scheduler, request: &Request, time: Reading) -> Result<Admission, Awaited> {
    match arrival_of(request, &ADDED, time) {
        Ok(arrival) => scheduler.try_add(&arrival, time.now),
        Err(refusal) => Ok(refuse(scheduler, request, &ADDED, refusal, time)),
    }
}

#[inline]
fn arrival_of<'a>(request: &'a Request, sender: &Sender, time: Reading) -> Result<Arrival<'a>, Refusal> {
    let depth = request.depth.unwrap_or(sender.depth);
    if request.course() == Course::Loop {
        return Err(Refusal::RedirectLoop);
    }
    let address = request.admissible()?;
    let page = sender.page.as_ref();
    let entry = Entry {
        path: address.path(),
        priority: request.priority,
        depth,
        hops: request.hops,
        time: request.not_before.map_or(Timestamp::ZERO, |at| time.to_crawl(at)).into(),
        data: &request.data,
        memo: &request.memo,
        redirected: request
            .redirect
            .as_ref()
            .map(|it| Redirected { spelling: &it.spelling, chain: &it.chain }),
        // Each host keeps its own account of its branches.
        lineage: page.and_then(|page| page.lineage.filter(|_| page.host == address.host())),
        is_tracked: request.is_tracked(),
        ..Entry::default()
    };
    // Redirects have a limit of their own.
    let trap = page.filter(|_| request.hops == 0).and_then(|page| page.shapes.judge(address.path()));
    let source =
        if request.again || request.course() == Course::Back { Source::Again } else { sender.source };
    let modified = request.modified.map(|at| timestamp(at).into());
    let arrival = Arrival::new(address.host(), address.site, source, entry);
    Ok(Arrival { trap, id: id_of(request), modified, ..arrival })
}

fn id_of(request: &Request) -> Option<u64> {
    if let Tracking::Numbered(id) = request.tracking { Some(id) } else { None }
}

/// Gives the notice of a request that cannot be queued, with the depth that it would have had.
fn refuse(
    scheduler: &mut Scheduler,
    request: &Request,
    sender: &Sender,
    refusal: Refusal,
    time: Reading,
) -> Admission {
    let depth = request.depth.unwrap_or(sender.depth);
    let notice = || Notice {
        url: request.text(),
        reason: Reason::Refused(refusal),
        depth,
        data: request.data.clone(),
    };
    if request.is_tracked() || scheduler.post_notice(notice) {
        let (text, data) = (request.text(), &request.data[..request.data.len().min(LARGEST_TRACKED_DATA)]);
        let entry =
            Entry { path: &text[..text.floor_char_boundary(LONGEST_URL)], depth, data, ..Entry::default() };
        let arrival = Arrival::new(NO_HOST, Site::usual(false), Source::Added, entry);
        scheduler.add(&Arrival { refusal: Some(refusal.code()), id: id_of(request), ..arrival }, time.now);
    }
    Admission::Refused(refusal)
}

/// Keeps the stream of leases from ending between two parts of an `add`.
struct Adding(Handle);

impl Adding {
    fn new(handle: &Handle) -> Self {
        handle.lock().adding += 1;
        Self(handle.clone())
    }
}

impl Drop for Adding {
    fn drop(&mut self) {
        self.0.update(|state, _| state.adding -= 1);
    }
}

/// A part of an `add` that waits for its commit.
struct Unsaved {
    receipt: Receipt,
    /// The node was evicted while some of it waited for cold hosts, so the receipt does not cover what came before that.
    was_interrupted: bool,
    /// Kept only in a cluster, where a node can lose a commit and live to add its URLs again.
    requests: Vec<Request>,
    given_at: Reading,
}

impl Unsaved {
    async fn add_again(self, handle: &Handle) -> Result<()> {
        let add = |state: &mut State, time: Reading| {
            for request in &self.requests {
                admit(&mut state.scheduler, request, &ADDED, self.given_at.advanced_to(time.now));
            }
        };
        handle.save(add).await
    }
}

pub(crate) async fn add(handle: &Handle, urls: impl IntoIterator<Item: Into<Request>>) -> Result<Added> {
    let _adding = Adding::new(handle);
    let (mut urls, mut added, mut unsaved) = (urls.into_iter(), Added::default(), VecDeque::new());
    for first in (0..).step_by(ADDED_AT_ONCE) {
        let part: Vec<Request> = urls.by_ref().take(ADDED_AT_ONCE).map(Into::into).collect();
        let is_last = part.len() < ADDED_AT_ONCE;
        unsaved.push_back(add_part(handle, part, first, &mut added).await?);
        while let Some(oldest) = unsaved.front_mut() {
            let receipt = &mut oldest.receipt;
            let Some(is_saved) = (if is_last { Some(receipt.await) } else { receipt.now_or_never() }) else {
                break;
            };
            let is_saved = is_saved?;
            if let Some(lost) = unsaved.pop_front().filter(|part| !is_saved || part.was_interrupted) {
                lost.add_again(handle).await?;
            }
        }
        if is_last {
            break;
        }
        tokio::task::yield_now().await;
    }
    Ok(added)
}

impl Added {
    /// Counts the request at this position in the input.
    fn count(&mut self, admission: Admission, position: usize) {
        match admission {
            Admission::New => self.new += 1,
            Admission::Duplicate => self.duplicate += 1,
            Admission::Forwarded => self.forwarded += 1,
            Admission::Refused(refusal) => self.refused.push((position, refusal)),
        }
    }
}

/// `first` is the position in the input of the first of `requests`.
async fn add_part(
    handle: &Handle,
    mut requests: Vec<Request>,
    first: usize,
    added: &mut Added,
) -> Result<Unsaved> {
    let mut taken = 0;
    let (mut pin, mut earlier_receipt, mut was_interrupted) = (None, Receipt::default(), false);
    let (receipt, given_at) = loop {
        handle.wait_for(|state| (state.scheduler.can_add() || state.is_stopped()).then_some(())).await;
        let (awaited, receipt, time) = handle.update(|state, time| {
            state.check_open()?;
            let mut awaited = None;
            for request in &requests[taken..] {
                match try_admit(&mut state.scheduler, request, time) {
                    Ok(admission) => added.count(admission, first + taken),
                    Err(what) => {
                        awaited = Some(what);
                        break;
                    }
                }
                taken += 1;
            }
            Ok((awaited, state.receipt(), time))
        })?;
        was_interrupted |= matches!(earlier_receipt.now_or_never(), Some(Ok(false)));
        let Some(awaited) = awaited else { break (receipt, time) };
        earlier_receipt = receipt;
        match awaited {
            Awaited::ColdHosts(partition) => {
                // The partition that came back before may leave again, to make room.
                drop(pin.take());
                pin = Some(loading::Pin::if_sound(handle, partition).await?);
            }
            Awaited::Marks(read) => reading::make_read(handle, &read).await?,
        }
    };
    if !handle.is_cluster() {
        requests = Vec::new();
    }
    Ok(Unsaved { receipt, was_interrupted, requests, given_at })
}

/// The sink of [`Frontier::intake`](crate::Frontier::intake).
///
/// URLs are saved once it is flushed, as `forward` and `send` do whenever their input pauses. Those that
/// are duplicates or refused come out of [`Frontier::notices`](crate::Frontier::notices).
#[must_use = "sinks do nothing unless polled"]
pub struct Intake {
    handle: Handle,
    buffer: Option<(Vec<Request>, Adding)>,
    saving: Option<BoxFuture<'static, Result<Added>>>,
}

impl fmt::Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intake").finish_non_exhaustive()
    }
}

impl Intake {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, buffer: None, saving: None }
    }

    fn poll_saved(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            if let Some(saving) = &mut self.saving {
                let saved = ready!(saving.poll_unpin(cx));
                self.saving = None;
                saved?;
            }
            let Some((requests, adding)) = self.buffer.take() else { return Poll::Ready(Ok(())) };
            let handle = self.handle.clone();
            self.saving = Some(async move { add(&handle, requests).await.inspect(|_| drop(adding)) }.boxed());
        }
    }
}

impl Sink<Request> for Intake {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let has_room = self.buffer.as_ref().is_none_or(|(requests, _)| requests.len() < 8 * ADDED_AT_ONCE);
        if has_room { Poll::Ready(Ok(())) } else { self.poll_saved(cx) }
    }

    fn start_send(mut self: Pin<&mut Self>, request: Request) -> Result<()> {
        let Self { handle, buffer, .. } = &mut *self;
        buffer.get_or_insert_with(|| (Vec::new(), Adding::new(handle))).0.push(request);
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_saved(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_saved(cx).map_ok(|()| self.handle.seal())
    }
}
