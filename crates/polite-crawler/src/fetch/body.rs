//! Reading a body off the wire, within its limit, its time and the budget of memory.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::Version;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout, timeout_at};

use super::budget::Claim;
use super::exchange::Ending;
use super::fault::{Fault, cause, describe};
use super::limit::Limit;

/// A body is given this much at once if it says that it needs it. Past that, it must send bytes to get room.
const FIRST_ROOM: usize = 256 << 10;
/// A body that waits longer for memory gives back what it has, well before its lease runs out.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_mins(1);
/// A server may fairly hang up on a client that has not read for this long.
const RUDE_WAIT: Duration = Duration::from_secs(5);

pub(super) struct BodyReader<'a> {
    pub(super) response: &'a Parts,
    pub(super) limit: Limit,
    pub(super) claim: &'a mut Claim,
    /// Set whenever bytes come.
    pub(super) has_progressed: &'a AtomicBool,
}

pub(super) struct RawBody {
    pub(super) bytes: Vec<u8>,
    pub(super) ending: Ending,
    /// For memory, which is not the host's time.
    pub(super) waited: Duration,
}

fn out_of_memory() -> Fault {
    Fault::Ours("the memory for bodies is spent; --body-memory raises it".into())
}

impl BodyReader<'_> {
    /// `too_slow` says what it means to miss the deadline, which moves back by any wait for memory.
    pub(super) async fn read(
        mut self,
        mut body: Incoming,
        deadline: Instant,
        too_slow: impl Fn() -> String,
    ) -> Result<RawBody, Fault> {
        let announced = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let expected = announced.unwrap_or(0).min(self.limit.usual);
        self.claim.expect(expected);
        let mut raw = RawBody { bytes: Vec::new(), ending: Ending::Whole, waited: Duration::ZERO };
        self.make_room(&mut raw, expected.min(FIRST_ROOM)).await?;
        raw.ending = loop {
            self.has_progressed.store(true, Relaxed);
            let data = match timeout_at(deadline + raw.waited, body.frame()).await {
                Ok(None) => break Ending::Whole,
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) if self.is_the_end(&error) => break Ending::Whole,
                Ok(Some(Err(_))) if raw.waited >= RUDE_WAIT => return Err(out_of_memory()),
                Ok(Some(Err(error))) => {
                    break Ending::BrokeOff(format!("the body broke off: {}", describe(&error)));
                }
                Err(_) => break Ending::TimedOut(too_slow()),
            };
            let mut rest = self.keep(&mut raw, &data, announced).await?;
            if !rest.is_empty() && self.raise_limit(&mut raw).await? {
                rest = self.keep(&mut raw, rest, announced).await?;
            }
            if !rest.is_empty() {
                break Ending::OverLimit;
            }
        };
        Ok(raw)
    }

    /// Looks at the body so far, which is work for another thread. Returns whether there is now room for more.
    async fn raise_limit(&mut self, raw: &mut RawBody) -> Result<bool, Fault> {
        let (mut limit, start) = (self.limit, std::mem::take(&mut raw.bytes));
        let looked = tokio::task::spawn_blocking(move || (limit.raise(&start), limit, start)).await;
        let is_raised;
        (is_raised, self.limit, raw.bytes) = looked.map_err(|error| Fault::of(&error))?;
        Ok(is_raised)
    }

    /// Many servers end a body of no stated length by closing TLS without a `close_notify`. Browsers accept that.
    fn is_the_end(&self, error: &hyper::Error) -> bool {
        let Parts { version, headers, .. } = self.response;
        *version <= Version::HTTP_11
            && !headers.contains_key(CONTENT_LENGTH)
            && !headers.contains_key(TRANSFER_ENCODING)
            && cause::<io::Error>(error).is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
    }

    /// Appends as much of `data` as the limit allows, and returns the rest.
    async fn keep<'d>(
        &mut self,
        raw: &mut RawBody,
        data: &'d [u8],
        announced: Option<usize>,
    ) -> Result<&'d [u8], Fault> {
        let (kept, rest) = data.split_at(data.len().min(self.limit.usual - raw.bytes.len()));
        let needed = raw.bytes.len() + kept.len();
        if needed > raw.bytes.capacity() {
            let most = announced.unwrap_or(usize::MAX).min(self.limit.usual);
            self.make_room(raw, raw.bytes.capacity().saturating_mul(2).min(most).max(needed)).await?;
        }
        raw.bytes.extend_from_slice(kept);
        Ok(rest)
    }

    async fn make_room(&mut self, raw: &mut RawBody, capacity: usize) -> Result<(), Fault> {
        let (asked_at, time_left) = (Instant::now(), LONGEST_WAIT_FOR_ROOM.saturating_sub(raw.waited));
        timeout(time_left, self.claim.grow(capacity - raw.bytes.capacity()))
            .await
            .map_err(|_| out_of_memory())?;
        raw.waited += asked_at.elapsed();
        raw.bytes.reserve_exact(capacity - raw.bytes.len());
        Ok(())
    }
}
