//! Findings about what a rule's path closes or gives away.

use super::merged::{Merged, Rule};
use super::report::{self, Report, quoted};

const ASSET_ENDINGS: [&str; 6] = [".css", ".js", ".woff", ".woff2", ".ttf", ".otf"];
const ASSET_FOLDERS: [&str; 8] =
    ["assets", "static", "css", "js", "fonts", "styles", "stylesheets", "javascripts"];
const SECRET_WORDS: [&str; 7] =
    ["secret", "secrets", "backup", "backups", "confidential", "passwd", "htpasswd"];
const SECRET_ENDINGS: [&str; 7] = [".sql", ".sql.gz", ".bak", ".env", ".git", ".pem", ".dump"];
/// Each candidate costs a match against all the rules.
const MOST_RULES_TRIED: usize = 200;

fn bare(rule: &Rule<'_>) -> String {
    String::from_utf8_lossy(rule.path).to_ascii_lowercase().trim_end_matches(['*', '$', '/']).to_owned()
}

/// Looks at the rules that search engines obey.
pub(super) fn check_reach(merged: &Merged<'_>, report: &mut Report) {
    let closing = || merged.rules.iter().filter(|rule| !rule.allow);
    let assets = closing().filter(|rule| {
        let bare = bare(rule);
        let is_folder = ASSET_FOLDERS.contains(&bare.trim_start_matches(['/', '*']));
        is_folder || bare.contains('*') && ASSET_ENDINGS.iter().any(|ending| bare.ends_with(ending))
    });
    for rule in assets.take(MOST_RULES_TRIED) {
        if !merged.allows(&rule.sample("x.css")) || !merged.allows(&rule.sample("x.js")) {
            report.add(&report::ASSETS_CLOSED, rule.line, || {
                format!("search engines cannot load {}, and judge pages without it", quoted(rule.path))
            });
        }
    }
    for rule in closing() {
        if let [b'/', letters @ ..] = rule.path
            && matches!(letters.len(), 1 | 2)
            && letters.iter().all(u8::is_ascii_alphabetic)
        {
            report.add(&report::BROAD_PREFIX, rule.line, || {
                format!(
                    "a rule is a prefix, so this closes every path that starts with {}",
                    quoted(rule.path)
                )
            });
        }
    }
}

pub(super) fn check_secrets(rules: &[Rule<'_>], report: &mut Report) {
    for rule in rules.iter().filter(|rule| !rule.allow) {
        let bare = bare(rule);
        let starts_a_segment = |segment: &str| {
            segment
                .split(|c: char| !c.is_ascii_alphabetic())
                .find(|word| !word.is_empty())
                .is_some_and(|word| SECRET_WORDS.contains(&word))
        };
        // A wildcard such as `/*.sql` names no file.
        let names_a_file = !bare.contains('*') && SECRET_ENDINGS.iter().any(|ending| bare.ends_with(ending));
        if names_a_file || bare.split('/').any(starts_a_segment) {
            report.add(&report::SECRET_ADVERTISED, rule.line, || {
                format!("anyone can read this file, so it tells them where {} is", quoted(rule.path))
            });
        }
    }
}
