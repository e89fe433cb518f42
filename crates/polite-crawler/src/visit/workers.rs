//! Running the work on bodies away from the threads that schedule, fetch, answer queries and take signals.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, Once, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

/// The largest bodies take a few seconds.
pub(crate) const LONGEST_WORK: Duration = Duration::from_mins(1);
/// There is a thread for each core and so many more, so that a few large bodies do not hold up all the small ones.
const SPARE_THREADS: usize = 2;

/// Finding the text of a page recurses over its tree. Only what is used takes memory.
const STACK: usize = 64 << 20;

/// The work did not end in time, and has been left to its thread.
#[derive(Debug, PartialEq)]
pub(crate) struct Overran;

type Job = Box<dyn FnOnce() + Send>;

/// The jobs that wait for a thread, or `None` once no more will come. Each wakes one thread at most. With a channel behind a
/// lock it would wake two, which costs a crawl of small pages a twentieth of its speed.
struct Queue {
    jobs: Mutex<Option<VecDeque<Job>>>,
    changed: Condvar,
}

impl Queue {
    fn push(&self, job: Job) {
        if let Some(jobs) = &mut *self.jobs.lock() {
            jobs.push_back(job);
        }
        self.changed.notify_one();
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        self.changed.wait_while(&mut jobs, |jobs| jobs.as_ref().is_some_and(VecDeque::is_empty));
        jobs.as_mut()?.pop_front()
    }
}

/// A fixed number of threads, which start with the first work and end when this is dropped. tokio's blocking pool would grow
/// under this load, and each of its threads keeps memory of its own.
pub(crate) struct Workers {
    queue: Arc<Queue>,
    started: Once,
    threads: usize,
    longest_work: Duration,
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Default for Workers {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, NonZero::get) + SPARE_THREADS, LONGEST_WORK)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let unstarted = self.queue.jobs.lock().take();
        self.queue.changed.notify_all();
        drop(unstarted);
    }
}

impl Workers {
    fn new(threads: usize, longest_work: Duration) -> Self {
        let queue = Queue { jobs: Mutex::new(Some(VecDeque::new())), changed: Condvar::new() };
        Self { queue: Arc::new(queue), started: Once::new(), threads, longest_work }
    }

    fn start_thread(&self) {
        let queue = self.queue.clone();
        let work = move || std::iter::from_fn(|| queue.next()).for_each(|job| job());
        if let Err(cause) =
            std::thread::Builder::new().name("crawler-body".into()).stack_size(STACK).spawn(work)
        {
            tracing::warn!("a thread for reading bodies cannot be started: {cause}");
        }
    }

    /// Polls `work` on one of the threads. It holds none while it waits, as for memory that other work must free.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overran> {
        self.started.call_once(|| (0..self.threads).for_each(|_| self.start_thread()));
        let (mut work, woken) = (Box::pin(work), Arc::<Woken>::default());
        loop {
            work = match self.poll(work, Waker::from(woken.clone())).await? {
                (Poll::Ready(result), _) => return Ok(result),
                (Poll::Pending, work) => work,
            };
            woken.0.notified().await;
        }
    }

    async fn poll<F>(
        &self,
        mut work: Pin<Box<F>>,
        waker: Waker,
    ) -> Result<(Poll<F::Output>, Pin<Box<F>>), Overran>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let ((sender, mut polled), began) = (oneshot::channel(), Arc::<OnceLock<Instant>>::default());
        let (runtime, begins) = (Handle::current(), began.clone());
        self.queue.push(Box::new(move || {
            let _in_runtime = runtime.enter();
            begins.get_or_init(Instant::now);
            let poll = move || (work.as_mut().poll(&mut Context::from_waker(&waker)), work);
            let _ = sender.send(catch_unwind(AssertUnwindSafe(poll)));
        }));
        loop {
            // Its wait for a thread does not count.
            let spent = began.get().map_or(Duration::ZERO, Instant::elapsed);
            if spent >= self.longest_work {
                self.start_thread();
                return Err(Overran);
            }
            if let Ok(polled) = timeout(self.longest_work.saturating_sub(spent), &mut polled).await {
                return Ok(polled.map_err(|_| Overran)?.unwrap_or_else(|panic| resume_unwind(panic)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_never_ends_is_given_up_and_stops_no_other() {
        let workers = Workers::new(1, Duration::from_secs(1));
        let (_release, stuck) = std::sync::mpsc::channel::<()>();
        let ended = tokio::join!(workers.run(async move { stuck.recv() }), workers.run(async { 7 }));
        assert_eq!(ended, (Err(Overran), Ok(7)));
    }

    #[tokio::test]
    async fn the_threads_end_with_their_pool() {
        let workers = Workers::new(2, LONGEST_WORK);
        assert_eq!(workers.run(async { 7 }).await, Ok(7));
        let queue = Arc::downgrade(&workers.queue);
        drop(workers);
        let all_end = async {
            while queue.strong_count() > 0 {
                tokio::task::yield_now().await;
            }
        };
        assert!(timeout(LONGEST_WORK, all_end).await.is_ok());
    }

    #[tokio::test]
    async fn work_that_waits_leaves_its_thread_to_the_work_that_it_waits_for() {
        let workers = Workers::new(1, LONGEST_WORK);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let ended = tokio::join!(workers.run(receiver), workers.run(async { sender.send(7) }));
        assert_eq!(ended, (Ok(Ok(7)), Ok(Ok(()))));
    }
}
