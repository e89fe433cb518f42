//! The lint's codes, and the folding of one cause on many lines into one finding.

use super::finding::Finding;
use super::finding::Severity::{self, Error, Note, Warning};
use crate::source::printable;

pub(super) struct Code(&'static str, Severity, &'static str);

macro_rules! codes {
    ($($name:ident = $code:literal, $severity:ident, $help:literal;)*) => {
        $(pub(super) const $name: Code = Code($code, $severity, $help);)*
    };
}

codes! {
    NOT_ROBOTS_TXT = "not-robots-txt", Error, "serve a plain text file at /robots.txt, or answer 404";
    TOO_LARGE = "too-large", Error, "merge rules with prefixes and wildcards";
    UTF_16 = "utf-16", Error, "save the file as UTF-8";
    SITE_CLOSED = "site-closed", Error, "if this is left over from staging, remove the line";
    RULE_OUTSIDE_GROUP = "rule-outside-group", Error, "put `User-agent: *` above it";
    GROUP_DROPS_RULES = "group-drops-rules", Warning, "repeat the general rules in each named group that should obey them";
    GROUPS_GLUED = "groups-glued", Warning, "end the first group with a rule; an empty `Disallow:` will do";
    ASSETS_CLOSED = "assets-closed", Warning, "allow the styles, scripts and fonts that pages need";
    SECRET_ADVERTISED = "secret-advertised", Warning, "protect it with a password or take it off the server, and remove the line";
    BROAD_PREFIX = "broad-prefix", Warning, "end it with `/` for a folder, or with `$` for one page";
    NO_LEADING_SLASH = "no-leading-slash", Warning, "start it with `/`, or with `*` to match anywhere";
    FULL_URL = "full-url", Warning, "write only the path";
    SEVERAL_PATHS = "several-paths", Warning, "give each path a line of its own";
    RULE_OVERRIDDEN = "rule-overridden", Warning, "keep only the one that you mean";
    NOINDEX_IGNORED = "noindex-ignored", Warning, "use a robots meta tag or an X-Robots-Tag header, on a page that may be fetched";
    UNKNOWN_KEY = "unknown-key", Warning, "correct it, or start the line with `#`";
    MISSPELT_KEY = "misspelt-key", Warning, "correct the spelling";
    MISSING_COLON = "missing-colon", Warning, "put a colon after the key";
    BAD_VALUE = "bad-value", Warning, "write it as in `Crawl-delay: 2.5`, `Request-rate: 2/1m` or `Visit-time: 0100-0800`";
    BAD_CONTENT_SIGNAL = "bad-content-signal", Warning, "write it as in `Content-Signal: search=yes, ai-input=no, ai-train=no`";
    BAD_CONTENT_USAGE = "bad-content-usage", Warning, "write it as in `Content-Usage: train-ai=n, search=y`, in lower case";
    SITEMAP_NOT_ABSOLUTE = "sitemap-not-absolute", Warning, "give the whole URL, with its scheme and host";
    SITEMAP_URL_CLOSED = "sitemap-url-closed", Warning, "remove the rule, or take the URLs out of the sitemap";
    NOT_PUNYCODE = "not-punycode", Warning, "write the host in Punycode (xn--…)";
    UNESCAPED = "unescaped", Warning, "percent-encode the path, as UTF-8";
    HOST_REPEATED = "host-repeated", Warning, "remove it";
    HOST_OBSOLETE = "host-obsolete", Note, "redirect the other host names with a 301, and remove the line";
    DUPLICATE_RULE = "duplicate-rule", Note, "remove it";
    BLANK_LINE_IN_GROUP = "blank-line-in-group", Note, "remove the blank line, or make it a comment";
    CRAWL_DELAY_NOT_UNIVERSAL = "crawl-delay-not-universal", Note, "keep it for the crawlers that obey it, and answer 429 or 503 to slow the rest";
    CLEAN_PARAM_NOT_UNIVERSAL = "clean-param-not-universal", Note, "keep it for Yandex, and use rel=canonical for the rest";
    ADSBOT_NOT_NAMED = "adsbot-not-named", Note, "add a group for `AdsBot-Google` to close the site to it too";
    LARGE = "large", Note, "merge rules with prefixes and wildcards";
}

#[derive(Default)]
pub(super) struct Report(Vec<Finding>);

impl Report {
    /// The message is that of the code's first line.
    pub(super) fn add(&mut self, code: &Code, line: u32, message: impl FnOnce() -> String) {
        let &Code(code, severity, help) = code;
        match self.0.iter_mut().find(|finding| finding.code == code) {
            Some(finding) => finding.more_lines.push(line),
            None => self.0.push(Finding {
                code,
                severity,
                line,
                more_lines: Vec::new(),
                message: message(),
                help,
            }),
        }
    }

    pub(super) fn into_findings(mut self) -> Vec<Finding> {
        for Finding { line, more_lines, .. } in &mut self.0 {
            more_lines.sort_unstable();
            more_lines.dedup();
            more_lines.retain(|other| other != line);
        }
        self.0.sort_by_key(|finding| finding.line);
        self.0
    }
}

/// A piece of the file in backticks, shortened and safe to print.
pub(super) fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 100;
    let text = String::from_utf8_lossy(text);
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("`{}…`", printable(&text[..cut])),
        None => format!("`{}`", printable(&text)),
    }
}
