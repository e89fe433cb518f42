//! The text of a page, as a record has it.

/// What a page says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MainText {
    /// Its main content, as Markdown with absolute links.
    pub markdown: String,
    /// The language that it states.
    pub language: Option<String>,
    /// The author that it states.
    pub author: Option<String>,
    /// The day on which it says that it was published, as `2026-05-01`.
    pub published: Option<String>,
}
