//! Each option of a crawl, declared once with its default, its help and its validation.
//!
//! A settings file and what the last run has saved are read as more flags, so they need no declaration of their own.

pub mod common;
pub mod crawl;
pub mod file;
pub mod groups;
pub mod layers;
pub mod proxy;
pub mod saved;
pub mod setup;
pub mod site;
