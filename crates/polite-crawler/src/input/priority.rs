//! The optional column of priorities.

use crate::row::Row;

pub(super) const COLUMN: &str = "priority";

/// Gives a row the priority in a cell, which may be empty. A spreadsheet or a data frame may write 5 as `5.0`.
pub(super) fn set(row: &mut Row, cell: &str) {
    let whole =
        cell.split_once(['.', ',']).filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    match whole.map_or(cell, |(whole, _)| whole).parse() {
        Ok(priority) => row.priority = priority,
        Err(_) if cell.is_empty() => {}
        Err(_) => {
            _ = row
                .problem
                .get_or_insert_with(|| "its priority is not a whole number from -128 to 127".into())
        }
    }
}
