//! Has `cargo test` compile the Rust in the docs. `.ci/install` builds the README's as a new project.

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;
