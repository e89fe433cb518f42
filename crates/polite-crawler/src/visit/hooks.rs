//! The caller's code that the crawler calls as it works.

use std::{fmt, io};

use http::HeaderMap;
use url::Url;

use crate::record::Record;
use crate::record::link::{Follow, Link};
use crate::record::request::RequestRecord;

pub(crate) type LinkHook = dyn Fn(&Record, &Link) -> Option<Follow> + Send + Sync;
pub(crate) type HeaderHook = dyn Fn(&Url, &mut HeaderMap) + Send + Sync;
pub(crate) type RequestHook = dyn FnMut(&RequestRecord) -> io::Result<()> + Send;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) link: Option<Box<LinkHook>>,
    pub(crate) headers: Option<Box<HeaderHook>>,
    pub(crate) request: Option<parking_lot::Mutex<Box<RequestHook>>>,
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
