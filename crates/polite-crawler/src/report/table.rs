//! Tables that fit a phone: there each row becomes a few lines, and each cell has its column's name beside it.

use maud::{Markup, html};

pub(super) struct Row {
    pub(super) cells: Vec<Markup>,
    pub(super) is_bad: bool,
}

/// Columns with these names have text of any length, which is wrapped.
const OF_TEXT: [&str; 4] = ["host", "URL", "answer", "why"];

pub(super) fn table(names: &[&str], rows: impl Iterator<Item = Row>) -> Markup {
    html! {
        table {
            thead { tr { @for name in names { th { (name) } } } }
            tbody {
                @for row in rows {
                    tr class=[row.is_bad.then_some("bad")] {
                        @for (name, cell) in names.iter().zip(row.cells) {
                            td class=[OF_TEXT.contains(name).then_some("text")] data-name=(name) { (cell) }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn text(text: impl AsRef<str>) -> Markup {
    html! { (text.as_ref()) }
}
