//! Findings about how groups are laid out and how they relate.

use std::collections::{BTreeMap, HashMap};

use super::merged::{Merged, Rule};
use super::paths;
use super::report::{self, Report, quoted};
use crate::agent::{is_star, leading_token};
use crate::syntax::{Key, Line};

/// Comparing every agent with every general rule would be quadratic, so it stops at these counts.
const MOST_AGENTS_COMPARED: usize = 200;
const MOST_RULES_COMPARED: usize = 500;
/// Crawlers that sites open everything to on purpose: they serve the site's own ads and link previews.
const INVITED: [&str; 4] = ["mediapartners", "adsbot", "twitterbot", "facebookexternalhit"];

#[derive(Default)]
struct Group<'a> {
    /// Each name as written, and its line.
    agents: Vec<(&'a [u8], u32)>,
    rules: Vec<Rule<'a>>,
    /// `User-agent` lines that look like the start of a group and are not.
    glued: Vec<u32>,
}

fn merge<'a>(groups: &[Group<'a>], members: &[usize]) -> Merged<'a> {
    Merged::new(members.iter().flat_map(|&group| &groups[group].rules).copied().collect())
}

pub(super) fn check(lines: &[(u32, Line<'_>)], report: &mut Report) {
    let groups = gather(lines, report);
    let mut members: BTreeMap<Vec<u8>, Vec<usize>> = BTreeMap::new();
    let mut named = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        check_glue(group, report);
        check_repeats(group, report);
        paths::check_secrets(&group.rules, report);
        for &(name, line) in &group.agents {
            let of_name = members.entry(name.to_ascii_lowercase()).or_default();
            if of_name.is_empty() && name != b"*" && !name.is_empty() {
                named.push((name, line));
            }
            if of_name.last() != Some(&index) {
                of_name.push(index);
            }
        }
    }
    let merged =
        |name: &[u8]| merge(&groups, members.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice));
    let general = merged(b"*");
    for rules in [&general, &merged(b"googlebot")] {
        paths::check_reach(rules, report);
    }
    if let Some(closing) = general.rules.iter().find(|rule| rule.closes_all()) {
        // With `Allow` lines beside it, it is the base of a list of what is open.
        if !general.rules.iter().any(|rule| rule.allow && !rule.path.is_empty()) {
            let some_open = named.iter().take(MOST_AGENTS_COMPARED).any(|(name, _)| merged(name).allows("/"));
            check_closed(
                closing.line,
                some_open,
                members.keys().any(|name| name.starts_with(b"adsbot")),
                report,
            );
        }
        return;
    }
    let closed: Vec<(&Rule<'_>, String)> = (general.rules.iter())
        .filter(|rule| !rule.allow && matches!(rule.path, [b'/' | b'*', ..]))
        .take(MOST_RULES_COMPARED)
        .map(|rule| (rule, rule.sample("")))
        .filter(|(_, sample)| !general.allows(sample))
        .collect();
    for &(name, line) in named.iter().take(MOST_AGENTS_COMPARED) {
        if !INVITED.iter().any(|invited| crate::dialect::starts_with(name, invited)) {
            check_dropped(name, line, &merged(name), &closed, report);
        }
    }
}

fn gather<'a>(lines: &[(u32, Line<'a>)], report: &mut Report) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    // Since the last rule or agent: a blank line, and a comment, which makes that the gap before a heading.
    let (mut blank, mut heading, mut interrupted) = (false, false, false);
    for (number, line) in lines {
        let directive = match line {
            Line::Directive(directive) => directive,
            Line::Blank => {
                blank = true;
                continue;
            }
            Line::Comment => {
                heading = true;
                continue;
            }
            Line::Stray(_) => continue,
        };
        match (directive.key, groups.last_mut()) {
            (Key::UserAgent, open) => {
                let name = if is_star(directive.value) { b"*" } else { leading_token(directive.value) };
                match open.filter(|group| group.rules.is_empty()) {
                    Some(group) => {
                        group.agents.push((name, *number));
                        group.glued.extend(interrupted.then_some(*number));
                    }
                    None => groups.push(Group { agents: vec![(name, *number)], ..Group::default() }),
                }
                (blank, heading, interrupted) = (false, false, false);
            }
            (Key::Allow | Key::Disallow, Some(group)) => {
                group.rules.push(Rule {
                    line: *number,
                    allow: directive.key == Key::Allow,
                    path: directive.value,
                });
                let is_gap = std::mem::take(&mut blank) & !std::mem::take(&mut heading);
                if is_gap && directive.key == Key::Disallow && !directive.value.is_empty() {
                    report.add(&report::BLANK_LINE_IN_GROUP, *number, || {
                        "crawlers of the 1994 convention end the group at the blank line above, and miss this rule".into()
                    });
                }
            }
            (Key::Allow | Key::Disallow, None) => report.add(&report::RULE_OUTSIDE_GROUP, *number, || {
                "no `User-agent` line comes before this rule, so no crawler obeys it".into()
            }),
            _ => interrupted = true,
        }
    }
    groups
}

fn check_glue(group: &Group<'_>, report: &mut Report) {
    let Some(rule) = group.rules.iter().find(|rule| !rule.path.is_empty()) else { return };
    for &line in &group.glued {
        report.add(&report::GROUPS_GLUED, line, || {
            let first = group.agents.first().map_or(&[][..], |&(name, _)| name);
            format!(
                "only a rule ends a group, so {} also obeys the rules from line {}",
                quoted(first),
                rule.line
            )
        });
    }
}

fn check_repeats(group: &Group<'_>, report: &mut Report) {
    let mut first_lines = HashMap::new();
    for rule in group.rules.iter().filter(|rule| !rule.path.is_empty()) {
        let first = *first_lines.entry((rule.path, rule.allow)).or_insert(rule.line);
        if first != rule.line {
            report.add(&report::DUPLICATE_RULE, rule.line, || {
                format!("this repeats line {first}, and never decides")
            });
        }
    }
    for rule in group.rules.iter().filter(|rule| !rule.allow) {
        if let Some(allow) = first_lines.get(&(rule.path, true)) {
            report.add(&report::RULE_OVERRIDDEN, rule.line, || {
                format!("line {allow} allows {} too, and `Allow` wins the tie", quoted(rule.path))
            });
        }
    }
}

fn check_closed(line: u32, some_open: bool, adsbot_named: bool, report: &mut Report) {
    // A file that opens the site to chosen crawlers closes it to the rest on purpose.
    if some_open {
        return;
    }
    report.add(&report::SITE_CLOSED, line, || {
        "this closes the whole site, and search engines will drop it".into()
    });
    if !adsbot_named {
        report.add(&report::ADSBOT_NOT_NAMED, line, || {
            "Google's AdsBot ignores `*`, and still fetches pages".into()
        });
    }
}

fn check_dropped(
    name: &[u8],
    line: u32,
    own: &Merged<'_>,
    closed: &[(&Rule<'_>, String)],
    report: &mut Report,
) {
    const LISTED: usize = 5;
    let on_purpose = |rule: &Rule<'_>| own.rules.iter().any(|own| own.allow && own.path == rule.path);
    let open: Vec<_> =
        closed.iter().filter(|(rule, sample)| own.allows(sample) && !on_purpose(rule)).collect();
    if open.is_empty() {
        return;
    }
    report.add(&report::GROUP_DROPS_RULES, line, || {
        let listed: Vec<String> = open.iter().take(LISTED).map(|(rule, _)| quoted(rule.path)).collect();
        let more =
            if open.len() > LISTED { format!(" and {} more", open.len() - LISTED) } else { String::new() };
        format!(
            "{} obeys only its own group, not `*`, so it may fetch {}{more}",
            quoted(name),
            listed.join(", ")
        )
    });
}
