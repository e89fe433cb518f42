//! What is in the bytes of a body: links, text and digests. Nothing here has any I/O.

pub(crate) mod anchors;
pub(crate) mod challenge;
pub(crate) mod charset;
pub(crate) mod content;
pub(crate) mod css;
pub(crate) mod digest;
pub(crate) mod html;
pub(crate) mod markup;
pub(crate) mod novelty;
pub(crate) mod references;
pub(crate) mod referer;
pub(crate) mod refresh;
pub(crate) mod relations;
pub(crate) mod requisites;
pub(crate) mod sitemap;
