//! The optional column of priorities.

use crate::scope::row::Row;

pub(super) const COLUMN: &str = "priority";

/// A spreadsheet or a data frame may write 5 as `5.0`, `5,0` or `5E+00`.
fn parse(cell: &str) -> Option<i8> {
    cell.parse().ok().or_else(|| {
        let number: f64 = cell.replace(',', ".").parse().ok()?;
        Some(number as i8).filter(|&whole| f64::from(whole) == number)
    })
}

/// Gives a row the priority in a cell, which may be empty.
pub(super) fn set(row: &mut Row, cell: &str) {
    match parse(cell) {
        Some(priority) => row.priority = priority,
        None if cell.is_empty() => {}
        None => {
            row.problem.get_or_insert_with(|| "its priority is not a whole number from -128 to 127".into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_in_range_is_read_however_it_is_spelt() {
        assert_eq!(["5", "+5", "5.0", "5,00", "5E+00", "0.5e1"].map(parse), [Some(5); 6]);
        assert_eq!(["5.5", "128", "-1.29e2", "NaN", "inf", "n/a", ""].map(parse), [None; 7]);
    }
}
