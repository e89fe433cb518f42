//! `polite_frontier._native`: the frontier, the crawler and robots.txt, for the Python source in `python/`.
//!
//! No thread of ours ever enters Python. Python's own threads poll each `Call` and fetch the log, so nothing
//! here can deadlock with the GIL, or run into an interpreter that is shutting down.
#![cfg(feature = "python")]

mod bell;
mod call;
mod crawl;
mod failure;
mod frontier;
mod lease;
mod logs;
mod notices;
mod options;
mod page;
mod reply;
mod request;
mod robots;
mod runtime;
mod settings;
mod turn;
mod unsettled;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        bell::Bell,
        call::Call,
        crawl::{Crawler, Rows, open_crawler},
        frontier::{Frontier, Listing, open_frontier},
        lease::Lease,
        notices::{Notice, Notices},
        options::seconds_of,
        page::Page,
        reply::Reply,
        request::{leads_inward, normal_url},
        robots::{Rules, Verdict, agent_of, lint},
        settings::state_and_seeds_of,
        turn::Turn,
        unsettled::Unsettled,
    };

    #[pymodule_init]
    fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::logs::start();
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
