//! Findings that one line shows by itself.

use url::Url;

use super::report::{self, Report, quoted};
use crate::dialect::starts_with;
use crate::syntax::{Directive, Key, Line};
use crate::usage_lines::split_path;
use crate::{VisitTime, usage, values};

pub(super) fn check(lines: &[(u32, Line<'_>)], report: &mut Report) {
    let mut has_host = false;
    for (number, line) in lines {
        match line {
            Line::Directive(directive) => {
                check_key(directive, *number, report);
                check_value(directive, *number, has_host, report);
                has_host |= directive.key == Key::Host;
            }
            Line::Stray(text) if lacks_colon(text) => report.add(&report::MISSING_COLON, *number, || {
                format!("{} has no colon, so crawlers skip it", quoted(text))
            }),
            Line::Stray(text) => report.add(&report::UNKNOWN_KEY, *number, || {
                format!("{} is not a directive, so crawlers skip it", quoted(text))
            }),
            Line::Blank | Line::Comment => {}
        }
    }
}

fn lacks_colon(text: &[u8]) -> bool {
    [Key::UserAgent, Key::Disallow, Key::Allow, Key::Sitemap, Key::CrawlDelay]
        .iter()
        .any(|key| starts_with(text, key.name()))
}

fn check_key(directive: &Directive<'_>, line: u32, report: &mut Report) {
    let &Directive { key, written_key, has_colon, .. } = directive;
    let written = || quoted(written_key);
    if written_key.eq_ignore_ascii_case(b"noindex") {
        report.add(&report::NOINDEX_IGNORED, line, || {
            "crawlers ignore `Noindex` here, and may index the pages".into()
        });
    } else if key == Key::Unknown {
        report.add(&report::UNKNOWN_KEY, line, || {
            format!("crawlers know no key {}, and skip the line", written())
        });
    } else if !has_colon || written_key.get(key.name().len()).is_some_and(u8::is_ascii_whitespace) {
        report.add(&report::MISSING_COLON, line, || {
            format!("no colon follows `{}`, so many crawlers skip or misread the line", key.name())
        });
    } else if !written_key.eq_ignore_ascii_case(key.name().as_bytes()) {
        report.add(&report::MISSPELT_KEY, line, || {
            format!("Google reads {} as `{}`, but stricter crawlers skip the line", written(), key.name())
        });
    }
}

fn check_value(directive: &Directive<'_>, line: u32, has_host: bool, report: &mut Report) {
    let &Directive { key, value, .. } = directive;
    let unreadable = match key {
        Key::CrawlDelay => values::crawl_delay(value).is_none(),
        Key::RequestRate => values::request_rate(value).is_none(),
        Key::VisitTime => VisitTime::parse(value).is_none(),
        _ => false,
    };
    match key {
        _ if unreadable => report.add(&report::BAD_VALUE, line, || {
            format!("crawlers cannot read {} as a `{}`, and ignore it", quoted(value), key.name())
        }),
        Key::CrawlDelay => report.add(&report::CRAWL_DELAY_NOT_UNIVERSAL, line, || {
            "Google and today's Yandex ignore `Crawl-delay`".into()
        }),
        Key::CleanParam => report.add(&report::CLEAN_PARAM_NOT_UNIVERSAL, line, || {
            "of the large search engines only Yandex reads `Clean-param`".into()
        }),
        Key::Host if has_host => {
            report.add(&report::HOST_REPEATED, line, || "only the first `Host` line was ever read".into());
        }
        Key::Host => {
            report.add(&report::HOST_OBSOLETE, line, || "no large crawler reads `Host` any more".into())
        }
        Key::Sitemap if !is_web_url(value) => report.add(&report::SITEMAP_NOT_ABSOLUTE, line, || {
            format!("{} is not an absolute URL, so most crawlers skip it", quoted(value))
        }),
        Key::Allow | Key::Disallow => check_rule(value, line, report),
        Key::ContentSignal if usage::signals(split_path(value).1).contains(&None) => {
            report.add(&report::BAD_CONTENT_SIGNAL, line, || unread_uses(value))
        }
        Key::ContentUsage if usage::preferences(split_path(value).1).contains(&None) => {
            report.add(&report::BAD_CONTENT_USAGE, line, || unread_uses(value))
        }
        _ => {}
    }
    if matches!(key, Key::Host | Key::Sitemap) && !authority(value).is_ascii() {
        report.add(&report::NOT_PUNYCODE, line, || {
            format!("some crawlers, Yandex among them, cannot read the host {}", quoted(authority(value)))
        });
    }
}

fn unread_uses(value: &[u8]) -> String {
    format!("crawlers cannot read all of {}, and take what they cannot read as not stated", quoted(value))
}

fn check_rule(rule: &[u8], line: u32, report: &mut Report) {
    let separates = |pair: &[u8]| matches!(pair, [b' ' | b'\t' | b',', b'/']);
    if is_web_url(rule) {
        report
            .add(&report::FULL_URL, line, || format!("rules match paths, so {} never matches", quoted(rule)));
    } else if !matches!(rule, [] | [b'/' | b'*', ..]) {
        report.add(&report::NO_LEADING_SLASH, line, || {
            format!("every path starts with `/`, so {} never matches", quoted(rule))
        });
    } else if rule.windows(2).any(separates) {
        report.add(&report::SEVERAL_PATHS, line, || {
            format!("{} is read as one path, and matches none of its parts", quoted(rule))
        });
    } else if !rule.is_ascii() {
        report.add(&report::UNESCAPED, line, || {
            format!("Google escapes {} before matching, but Yandex and others do not", quoted(rule))
        });
    }
}

fn is_web_url(value: &[u8]) -> bool {
    (starts_with(value, "http://") || starts_with(value, "https://"))
        && Url::parse(&String::from_utf8_lossy(value)).is_ok()
}

fn authority(value: &[u8]) -> &[u8] {
    let start = memchr::memmem::find(value, b"://").map_or(0, |at| at + 3);
    value[start..].split(|&byte| byte == b'/').next().unwrap_or_default()
}
