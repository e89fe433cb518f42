//! Waking an event loop from another thread, without the GIL.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::logs;

/// A socket that becomes readable when calls are worth another poll.
#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Bell(Arc<Shared>);

struct Shared {
    reader: UnixStream,
    writer: UnixStream,
    woken: Mutex<Vec<u64>>,
}

/// Rings the bell for the call with this number.
struct Ringer(Arc<Shared>, u64);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let Self(shared, number) = &*self;
        let mut woken = shared.woken.lock();
        if woken.is_empty() {
            // At most one byte is ever unread, so there is room for it.
            let _ = (&shared.writer).write(&[0]);
        }
        woken.push(*number);
    }
}

impl Bell {
    pub(crate) fn waker(&self, number: u64) -> Waker {
        Arc::new(Ringer(self.0.clone(), number)).into()
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(Shared { reader, writer, woken: Mutex::default() })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// The numbers of the calls that have been woken since it was last asked.
    fn take(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        logs::hand_over(py)?;
        let mut woken = self.0.woken.lock();
        let _ = (&self.0.reader).read(&mut [0]);
        Ok(std::mem::take(&mut woken))
    }
}
