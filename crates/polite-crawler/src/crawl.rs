//! The crawl as a whole: its builder, its loop and its figures.

pub(crate) mod builder;
mod catch_up;
pub(crate) mod crawler;
mod endings;
pub(crate) mod figures;
pub(crate) mod limits;
pub(crate) mod live_robots;
pub(crate) mod pages;
pub(crate) mod relay;
pub(crate) mod relayed;
pub(crate) mod run;
mod secrets;
pub(crate) mod summary;
mod twins;
pub(crate) mod unfetched;
