//! Traps that show in the shape of a link's URL.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode;

use crate::format::current::Trap;

const MOST_SEGMENTS: usize = 32;
const MOST_RUNS_IN_A_ROW: usize = 3;
/// A link may not add another use of a word that its page's URL has this often.
const MOST_QUOTES: usize = 4;
/// Escapes are undone this many times at most.
const MOST_LAYERS: usize = 16;

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Barren => "page after page on the way to it brought nothing new",
            Self::QuotesItself => "it grows by quoting its page's URL",
            Self::RepeatingPath => "its path repeats itself",
            Self::LongPath => "its path has over 32 segments",
        })
    }
}

/// Judges the links of one page.
pub(crate) struct LinkShapes {
    page_length: usize,
    page_quotes: usize,
}

impl LinkShapes {
    /// Here and below, a path includes its query.
    pub(crate) fn on_page(path: &str) -> Self {
        Self { page_length: path.len(), page_quotes: quotes(path) }
    }

    pub(crate) fn judge(&self, path: &str) -> Option<Trap> {
        let quotes_itself = || {
            self.page_quotes >= MOST_QUOTES
                && path.len() > self.page_length
                && quotes(path) > self.page_quotes
        };
        judge_segments(path).or_else(|| quotes_itself().then_some(Trap::QuotesItself))
    }
}

/// How often the commonest word stands in a path, or how many times over it has been escaped.
fn quotes(path: &str) -> usize {
    let (mut text, mut layers) = (Cow::Borrowed(path.as_bytes()), 0);
    while layers < MOST_LAYERS
        && let Cow::Owned(decoded) = Cow::from(percent_decode(&text))
    {
        (text, layers) = (decoded.into(), layers + 1);
    }
    let pieces = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    // Coordinates and versions repeat figures in good faith.
    let mut words: Vec<&[u8]> = pieces.filter(|word| !word.iter().all(u8::is_ascii_digit)).collect();
    words.sort_unstable();
    words.chunk_by(|one, other| one == other).map(<[_]>::len).fold(layers, usize::max)
}

fn judge_segments(path: &str) -> Option<Trap> {
    if path.bytes().filter(|&byte| byte == b'/').count() <= MOST_RUNS_IN_A_ROW {
        return None;
    }
    let without_query = path.split('?').next().unwrap_or_default();
    let segments: Vec<&str> = without_query.split_terminator('/').skip(1).take(MOST_SEGMENTS + 1).collect();
    if segments.len() > MOST_SEGMENTS {
        return Some(Trap::LongPath);
    }
    let repeats = |run: usize| {
        let mut windows = segments.windows(run * (MOST_RUNS_IN_A_ROW + 1));
        windows.any(|window| window[run..] == window[..window.len() - run])
    };
    (1..=segments.len() / (MOST_RUNS_IN_A_ROW + 1)).any(repeats).then_some(Trap::RepeatingPath)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_traps_just_past_their_limits() {
        let numbered = |segments| (0..segments).map(|number| format!("/{number}")).collect::<String>();
        for (path, verdict) in [
            ("/a/a/a/".to_owned(), None),
            ("/a/a/a/a".to_owned(), Some(Trap::RepeatingPath)),
            ("/x/a/b/a/b/a/b/a".to_owned(), None),
            ("/x/a/b/a/b/a/b/a/b/y".to_owned(), Some(Trap::RepeatingPath)),
            ("/a/1/a/2/a/3/a/4".to_owned(), None),
            (numbered(32) + "/", None),
            (numbered(33), Some(Trap::LongPath)),
        ] {
            assert_eq!(LinkShapes::on_page("/").judge(&path), verdict, "{path}");
        }
    }

    #[test]
    fn a_url_that_grows_by_quoting_itself_ends_within_a_few_steps() {
        let ways: [fn(&str) -> String; 5] = [
            |path| format!("{path}&word=tea"),
            |path| format!("{path}&from={}", path.len()),
            |path| {
                format!(
                    "/login?next={}",
                    url::form_urlencoded::byte_serialize(path.as_bytes()).collect::<String>()
                )
            },
            |path| path.replace('&', "&amp;"),
            |path| path.replace('%', "%25"),
        ];
        for grow in ways {
            let mut paths =
                std::iter::successors(Some("/find?a=%2F&b".to_owned()), |path| Some(grow(path))).take(6);
            assert!(
                paths.any(|path| LinkShapes::on_page(&path).judge(&grow(&path)) == Some(Trap::QuotesItself))
            );
        }
    }

    #[test]
    fn long_urls_that_do_not_grow_so_are_spared() {
        for (page, link) in [
            ("/map?box=0,0,0,0", "/map?box=0,0,0,0,0"),
            ("/%D0%B0%D0%B1%D0%B2%D0%B3", "/%D0%B0%D0%B1%D0%B2%D0%B3%D0%B4"),
            ("/", "/compare?id=1&id=2&id=3&id=4&id=5&id=6"),
            ("/c?id=1&id=2&id=3&id=4", "/c?id=1&id=2&id=3&id=4&page=2"),
        ] {
            assert_eq!(LinkShapes::on_page(page).judge(link), None, "{link}");
        }
    }
}
