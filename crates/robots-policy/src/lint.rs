//! Finds what a file does that its author probably did not mean.

mod finding;
mod groups;
mod lines;
mod merged;
mod paths;
mod report;

use crate::source::Text;
use crate::syntax::{Key, Line};
use crate::{Dialect, Rules};
pub use finding::{Finding, Severity};
use report::{Report, quoted};

const OLD_YANDEX_LIMIT: usize = 32 * 1024;

/// Checks a robots.txt, and gives at most one finding for each code, in order of line.
///
/// ```
/// let findings = robots_policy::lint(b"User-agent: *\nDisallow: admin/\n");
/// assert_eq!((findings[0].code, findings[0].line), ("no-leading-slash", 2));
/// ```
pub fn lint(file: &[u8]) -> Vec<Finding> {
    let text = Text::decode(file, Dialect::Standard);
    let lines: Vec<(u32, Line<'_>)> = (1..).zip(text.lines().map(Line::read)).collect();
    let mut report = Report::default();
    if let Some(line) = markup(&text, &lines) {
        report.add(&report::NOT_ROBOTS_TXT, line, || {
            "this is an HTML page, so crawlers find no rules in it and may fetch everything".into()
        });
        return report.into_findings();
    }
    if text.was_utf16 {
        report.add(&report::UTF_16, 1, || {
            "the file is UTF-16, in which Google and most crawlers find no rules".into()
        });
    }
    if text.was_cut() {
        let last = lines.last().map_or(1, |(number, _)| *number);
        report.add(&report::TOO_LARGE, last, || {
            "the file is over 500 KiB: crawlers stop reading after this line, and Yandex allows everything".into()
        });
    } else if text.len() > OLD_YANDEX_LIMIT {
        report.add(&report::LARGE, 1, || {
            "the file is over 32 KB, past which old Yandex allowed everything".into()
        });
    }
    lines::check(&lines, &mut report);
    groups::check(&lines, &mut report);
    report.into_findings()
}

/// Checks the URLs that a site's sitemaps list against its rules. One that is listed and closed is the
/// usual sign of a forgotten `Disallow`.
pub fn lint_listed_urls(rules: &Rules, listed: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Finding> {
    let mut closed = listed.into_iter().filter_map(|url| {
        let verdict = rules.check(&url);
        Some((verdict.line().filter(|_| !verdict.is_allowed())?, url))
    });
    let (line, example) = closed.next()?;
    let lines: Vec<u32> = closed.map(|(line, _)| line).collect();
    let mut report = Report::default();
    for &line in [line].iter().chain(&lines) {
        report.add(&report::SITEMAP_URL_CLOSED, line, || {
            let others = if lines.is_empty() { String::new() } else { format!(" and {} more", lines.len()) };
            format!(
                "a sitemap lists {}{others}, which crawlers may not fetch",
                quoted(example.as_ref().as_bytes())
            )
        });
    }
    report.into_findings().pop()
}

/// The first line of an HTML page that was served in place of the file.
fn markup(text: &Text<'_>, lines: &[(u32, Line<'_>)]) -> Option<u32> {
    let names_an_agent =
        |(_, line): &(u32, Line<'_>)| matches!(line, Line::Directive(it) if it.key == Key::UserAgent);
    let (number, first) = (1..).zip(text.lines()).find(|(_, line)| !line.trim_ascii().is_empty())?;
    (first.trim_ascii().starts_with(b"<") && !lines.iter().any(names_an_agent)).then_some(number)
}
