//! Reading a body off the wire, within its limit, its time and the budget of memory.

use std::time::Duration;

use http::response::Parts;
use tokio::time::{Instant, timeout};

use super::arriving::Arriving;
use super::budget::Claim;
use super::download::{Destination, DiskPlan, Download};
use super::exchange::Ending;
use super::fault::Fault;
use super::limit::Limit;
use super::raw_body::{Progress, RawBody};

/// A body is given this much at once if it says that it needs it. Past that, it must send bytes to get room.
const FIRST_ROOM: usize = 256 << 10;
/// A body that waits longer for memory gives back what it has, well before its lease runs out.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_mins(1);
/// A server may fairly hang up on a client that has not read for this long.
const RUDE_WAIT: Duration = Duration::from_secs(5);
/// A smaller body is not worth going on with if it breaks off, and so waits in memory for its file.
const SMALLEST_DOWNLOAD: u64 = 1 << 20;
/// Of a large body that nobody wants, this much is read, to see whether it is a sitemap.
const GLANCE: usize = 16 << 10;

pub(super) struct BodyReader<'a> {
    pub(super) response: &'a Parts,
    pub(super) limit: Limit,
    pub(super) claim: &'a mut Claim,
    pub(super) progress: Progress<'a>,
    pub(super) destination: Destination,
    pub(super) disk: Option<&'a DiskPlan>,
    /// So many of its bytes are on disk already.
    pub(super) offset: u64,
}

fn out_of_memory() -> Fault {
    Fault::Ours("the memory for bodies is spent; --body-memory raises it".into())
}

impl BodyReader<'_> {
    pub(super) async fn read(mut self, mut body: Arriving) -> Result<RawBody, Fault> {
        let Self { response, limit, progress, offset, destination, .. } = self;
        let plan = self
            .disk
            .filter(|_| offset > 0 || matches!(destination, Destination::Archive | Destination::File));
        let download = plan.map(|plan| Download { plan, response, offset, limit, progress });
        if destination == Destination::File {
            body.be_patient();
        }
        let is_large = offset > 0 || body.announced.is_some_and(|length| length > SMALLEST_DOWNLOAD);
        let unwanted = body
            .announced
            .filter(|&length| destination == Destination::Nobody && length > limit.usual as u64);
        self.limit.usual = if unwanted.is_some() { GLANCE.min(limit.usual) } else { limit.usual };

        let (mut raw, rest) = match download {
            // Boxed, since most requests need none of its large state.
            Some(download) if is_large => return Box::pin(download.read(body, Vec::new(), self.claim)).await,
            _ => self.read_into_memory(&mut body).await?,
        };
        match (&raw.ending, download, unwanted) {
            (Ending::OverLimit, Some(download), _) => {
                raw.bytes.extend(rest);
                return Box::pin(download.read(body, raw.bytes, self.claim)).await;
            }
            (Ending::OverLimit, None, Some(length)) => {
                raw.ending = Ending::Stopped(format!(
                    "the body has {length} bytes, which is over the limit of {}, and was not downloaded",
                    limit.usual
                ));
            }
            _ => {}
        }
        Ok(raw)
    }

    /// Also returns what has come beyond the limit.
    async fn read_into_memory(&mut self, body: &mut Arriving) -> Result<(RawBody, Vec<u8>), Fault> {
        let announced = body.announced.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let (expected, mut raw) = (announced.unwrap_or(0).min(self.limit.usual), RawBody::default());
        self.claim.expect(expected);
        self.make_room(&mut raw, expected.min(FIRST_ROOM)).await?;
        let mut excused = Duration::ZERO;
        loop {
            self.progress.show_life();
            body.excuse(raw.waited - std::mem::replace(&mut excused, raw.waited));
            let data = match body.next().await {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(Ending::BrokeOff(_)) if raw.waited >= RUDE_WAIT => return Err(out_of_memory()),
                Err(ending) => {
                    return Ok((RawBody { ending, received: raw.bytes.len() as u64, ..raw }, Vec::new()));
                }
            };
            self.progress.count(data.len());
            let mut rest = self.keep(&mut raw, &data, announced).await?;
            if !rest.is_empty() && self.raise_limit(&mut raw).await? {
                rest = self.keep(&mut raw, rest, announced).await?;
            }
            if !rest.is_empty() {
                return Ok((
                    RawBody { ending: Ending::OverLimit, received: raw.bytes.len() as u64, ..raw },
                    rest.to_vec(),
                ));
            }
        }
    }

    /// Looks at the body so far, which is work for another thread. Returns whether there is now room for more.
    async fn raise_limit(&mut self, raw: &mut RawBody) -> Result<bool, Fault> {
        let (mut limit, start) = (self.limit, std::mem::take(&mut raw.bytes));
        let looked = tokio::task::spawn_blocking(move || (limit.raise(&start), limit, start)).await;
        let is_raised;
        (is_raised, self.limit, raw.bytes) = looked.map_err(|error| Fault::of(&error))?;
        Ok(is_raised)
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
