//! A row of JSON Lines, or an element of a JSON array.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use super::priority;
use super::url_list::Line;
use crate::scope::row::{Row, without_credentials};

/// Values stay as they were written, so that no number loses a digit.
type Object<'a> = BTreeMap<String, &'a RawValue>;

fn text_of(value: &RawValue) -> Option<String> {
    serde_json::from_str::<String>(value.get()).ok().map(|text| text.trim().to_owned())
}

/// An element that is a string is the URL of a row that has nothing else.
pub(super) fn read_element(element: &Line, column: &str) -> Row {
    match element.text.as_deref().ok().and_then(|text| serde_json::from_str::<&RawValue>(text).ok()) {
        Some(url) if text_of(url).is_some() => {
            row_of(element.number, Object::from([(column.to_owned(), url)]), column)
        }
        Some(_) => read(element, column),
        None => Row::unreadable(
            element.number,
            element.text.as_ref().err().map_or("it is not valid JSON", |why| why).into(),
        ),
    }
}

pub(super) fn read(line: &Line, column: &str) -> Row {
    let parse = |text| {
        // The message of a value of the wrong type would quote it, and it may hold a password.
        serde_json::from_str::<Object<'_>>(text).map_err(|error| match error.is_data() {
            true => "it is not a JSON object".to_owned(),
            false => format!("it is not a whole JSON object on one line: see its column {}", error.column()),
        })
    };
    match line.text.as_deref().map_err(|why| (*why).to_owned()).and_then(parse) {
        Ok(object) => row_of(line.number, object, column),
        Err(problem) => Row::unreadable(line.number, problem),
    }
}

fn row_of(line: u64, object: Object<'_>, column: &str) -> Row {
    let named = |name: &str| {
        let is_named = |key: &str| key.trim().to_lowercase() == name.to_lowercase();
        object
            .iter()
            .filter(|(key, _)| is_named(key))
            .map(|(key, &value)| (key.clone(), value))
            .collect::<Vec<_>>()
    };
    let (urls, priorities) = (named(column), named(priority::COLUMN));
    let cleaned = |(key, value): &(String, &RawValue)| {
        let url = text_of(value).filter(|url| url.contains('@'))?;
        Some((key.clone(), to_raw_value(&without_credentials(&url)).ok()?))
    };
    let cleaned: Vec<_> = urls.iter().filter_map(cleaned).collect();
    let mut shown: Object<'_> = object;
    shown.extend(cleaned.iter().map(|(key, value)| (key.clone(), &**value)));

    let url = urls.first().and_then(|(_, value)| text_of(value)).unwrap_or_default();
    let mut row = Row::at_line(line, &url, serde_json::to_string(&shown).unwrap_or_default());
    match urls.len() {
        0 => row.problem = Some(format!("it has no key named {column}; name another with --url-column")),
        1 => {}
        _ => row.problem = Some(format!("it has several keys named {column}, in different cases")),
    }
    if let Some((_, value)) = priorities.first().filter(|(_, value)| value.get() != "null") {
        priority::set(&mut row, &text_of(value).unwrap_or_else(|| value.get().to_owned()));
    }
    row
}
