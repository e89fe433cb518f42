//! Reading a body that goes to disk.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use tokio::time::{Instant, timeout};

use super::arriving::Arriving;
use super::budget::Claim;
use super::exchange::Ending;
use super::fault::Fault;
use super::limit::Limit;
use super::partial::{Partial, validator};
use super::raw_body::{Progress, RawBody};
use super::spool::{BATCH, Spool};

/// What has come is saved when nothing more has for this long.
const LULL: Duration = Duration::from_millis(200);

/// Who wants a body, as far as its head tells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    /// Its start is enough to tell what it is.
    Nobody,
    Memory,
    Archive,
    File,
}

/// How bodies that go to disk are kept.
pub(crate) struct DiskPlan {
    pub(crate) place: Partial,
    pub(crate) most_bytes: u64,
}

pub(super) fn disk_trouble(cause: io::Error) -> Fault {
    Fault::Ours(format!("a download cannot be written to disk: {cause}"))
}

pub(super) struct Download<'a> {
    pub(super) plan: &'a DiskPlan,
    pub(super) response: &'a Parts,
    /// So many of its bytes are on disk already.
    pub(super) offset: u64,
    /// How much of it is read back into memory.
    pub(super) limit: Limit,
    pub(super) progress: Progress<'a>,
}

impl Download<'_> {
    fn over_the_limit(&self) -> Ending {
        Ending::Stopped(format!("the body is over the limit of {} bytes for a file", self.plan.most_bytes))
    }

    /// `start` is what has been received of it before.
    pub(super) async fn read(
        self,
        mut body: Arriving,
        start: Vec<u8>,
        claim: &mut Claim,
    ) -> Result<RawBody, Fault> {
        let stated = self
            .response
            .headers
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let stated = stated.filter(|_| self.offset > 0).or(body.announced);
        if stated.is_some_and(|length| length > self.plan.most_bytes) {
            return Ok(RawBody { ending: self.over_the_limit(), ..RawBody::default() });
        }
        let mut length = self.offset + start.len() as u64;
        let mut spool = Spool::open(self.plan.place.clone(), self.offset, validator(&self.response.headers));
        spool.push(start.into()).await.map_err(disk_trouble)?;
        claim.settle(2 * BATCH);

        let ending = match self.receive(&mut body, &mut spool, &mut length).await.map_err(disk_trouble)? {
            Ending::Whole if stated.is_some_and(|stated| length < stated) => {
                Ending::BrokeOff("the body broke off: only a part was sent".into())
            }
            ending => ending,
        };
        let (file, spooled) = spool.finish(ending.mishap().is_some()).await.map_err(disk_trouble)?;

        claim.settle(0);
        claim.grow(self.limit.usual.min(length.try_into().unwrap_or(usize::MAX))).await;
        let limit = self.limit;
        let read_back = tokio::task::spawn_blocking(move || read_start(file, limit)).await;
        let bytes = read_back.map_err(io::Error::from).flatten().map_err(disk_trouble)?;
        claim.settle(bytes.len());
        let spooled = spooled.filter(|_| ending == Ending::Whole && length > bytes.len() as u64);
        Ok(RawBody { bytes, ending, spooled, received: length - self.offset, waited: Duration::ZERO })
    }

    async fn receive(&self, body: &mut Arriving, spool: &mut Spool, length: &mut u64) -> io::Result<Ending> {
        let mut is_saved = false;
        loop {
            let next = if is_saved { Ok(body.next().await) } else { timeout(LULL, body.next()).await };
            let began = Instant::now();
            is_saved = next.is_err();
            match next {
                Ok(Ok(frame)) => {
                    let data: Bytes = frame.into_data().unwrap_or_default();
                    // It does not count as a sign of life, so that a stop does not wait for what the next run can go on with.
                    self.progress.count(data.len());
                    *length += data.len() as u64;
                    if *length > self.plan.most_bytes {
                        return Ok(self.over_the_limit());
                    }
                    spool.push(data).await?;
                }
                Ok(Err(ending)) => return Ok(ending),
                Err(_) => spool.hand_over(true).await?,
            }
            body.excuse(began.elapsed());
        }
    }
}

fn read_start(mut file: File, mut limit: Limit) -> io::Result<Vec<u8>> {
    let mut bytes =
        Vec::with_capacity(limit.usual.min(file.metadata()?.len().try_into().unwrap_or(usize::MAX)));
    file.rewind()?;
    loop {
        (&file).take((limit.usual - bytes.len()) as u64).read_to_end(&mut bytes)?;
        if bytes.len() < limit.usual || !limit.raise(&bytes) {
            return Ok(bytes);
        }
    }
}
