//! A body as it comes off the wire, and how long we wait for it.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Instant, timeout_at};

use super::dialer::YEAR;
use super::exchange::Ending;
use super::fault::{cause, describe};

/// A body that brings fewer bytes than this each second, over a whole time-out, only trickles.
const LEAST_RATE: u64 = 1024;

pub(super) fn too_slow(time_allowed: Duration) -> String {
    format!("timed out: no whole response in {time_allowed:?}")
}

pub(super) struct Arriving {
    body: Incoming,
    /// The length that its head has stated.
    pub(super) announced: Option<u64>,
    /// Only the close of its connection marks its end.
    ends_by_closing: bool,
    time_allowed: Duration,
    deadline: Instant,
    /// Its time starts again whenever enough of it has come.
    is_a_download: bool,
    /// The bytes that have come since its time started, and when the last did.
    progress: u64,
    last_arrival: Instant,
}

impl Arriving {
    pub(super) fn new(
        body: Incoming,
        Parts { version, headers, .. }: &Parts,
        time_allowed: Duration,
        deadline: Instant,
    ) -> Self {
        let announced = body.size_hint().exact();
        let ends_by_closing = *version <= Version::HTTP_11
            && !headers.contains_key(CONTENT_LENGTH)
            && !headers.contains_key(TRANSFER_ENCODING);
        let (time_allowed, is_a_download) = (time_allowed.min(YEAR), announced.is_some());
        Self {
            body,
            announced,
            ends_by_closing,
            time_allowed,
            deadline,
            is_a_download,
            progress: 0,
            last_arrival: Instant::now(),
        }
    }

    /// Lets it go on for as long as it keeps arriving, even if it has no stated length.
    pub(super) fn be_patient(&mut self) {
        self.is_a_download = true;
    }

    /// Gives it this long from now, however much comes.
    pub(super) fn hurry(&mut self, time: Duration) {
        if time < self.time_allowed {
            (self.time_allowed, self.deadline, self.is_a_download) = (time, Instant::now() + time, false);
        }
    }

    /// For time that we have spent not reading.
    pub(super) fn excuse(&mut self, time: Duration) {
        self.deadline += time;
    }

    fn has_progressed(&self) -> bool {
        self.progress >= LEAST_RATE * self.time_allowed.as_secs().max(1)
    }

    /// Its next frame, or how it has ended. It is cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Frame<Bytes>, Ending> {
        let frame = match timeout_at(self.deadline, self.body.frame()).await {
            Ok(None) => return Err(Ending::Whole),
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(error))) if self.is_the_end(&error) => return Err(Ending::Whole),
            Ok(Some(Err(error))) => {
                return Err(Ending::BrokeOff(format!("the body broke off: {}", describe(&error))));
            }
            Err(_) => return Err(self.out_of_time()),
        };
        self.progress += frame.data_ref().map_or(0, |data| data.len() as u64);
        self.last_arrival = Instant::now();
        if self.is_a_download && self.has_progressed() {
            (self.progress, self.deadline) = (0, self.last_arrival + self.time_allowed);
        }
        Ok(frame)
    }

    /// A stream that was still flowing would only run out of time again.
    fn out_of_time(&self) -> Ending {
        let is_flowing = self.has_progressed() && self.last_arrival.elapsed() < self.time_allowed / 4;
        if is_flowing {
            Ending::Stopped(too_slow(self.time_allowed))
        } else {
            Ending::TimedOut(too_slow(self.time_allowed))
        }
    }

    /// Many servers end a body of no stated length by closing TLS without a `close_notify`. Browsers accept that.
    fn is_the_end(&self, error: &hyper::Error) -> bool {
        self.ends_by_closing
            && cause::<io::Error>(error).is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
    }
}
