//! What is in the bytes of a body: links, text and digests. Nothing here has any I/O.

pub(crate) mod anchors;
pub(crate) mod challenge;
pub(crate) mod charset;
pub(crate) mod clock;
pub(crate) mod content;
pub(crate) mod css;
pub(crate) mod digest;
pub(crate) mod html;
#[cfg(feature = "text")]
pub(crate) mod main_text;
pub(crate) mod markup;
pub(crate) mod novelty;
pub(crate) mod page_text;
pub(crate) mod references;
pub(crate) mod referer;
pub(crate) mod refresh;
pub(crate) mod relations;
pub(crate) mod requisites;
pub(crate) mod sitemap;
#[cfg(feature = "text")]
mod slim;
pub(crate) mod target;
#[cfg(feature = "text")]
pub(crate) mod tree_size;
pub(crate) mod view;
