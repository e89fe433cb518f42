//! The frontier's reports, in words.

use std::time::{Duration, SystemTime};

use polite_crawler::Scope;
use polite_frontier::{Counts, Explanation, Hold, HostReport, OriginReport, RobotsState, Survey, UrlState};
use robots_policy::Source;

pub const HOSTS_NAMED: usize = 10;

pub fn time(at: SystemTime) -> String {
    humantime::format_rfc3339_seconds(at).to_string()
}

/// To the millisecond under a minute, and to the second above.
pub fn length(length: Duration) -> String {
    match length.as_secs() {
        0..60 => format!("{}s", length.as_millis() as f64 / 1000.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

fn when(at: SystemTime) -> String {
    at.duration_since(SystemTime::now())
        .map_or_else(|_| time(at), |wait| format!("{} (in {})", time(at), length(wait)))
}

pub fn counts(urls: Counts) -> String {
    let folded =
        if urls.folded > 0 { format!(", {} folded by Clean-param", urls.folded) } else { String::new() };
    let set_aside =
        if urls.set_aside > 0 { format!(", {} set aside", urls.set_aside) } else { String::new() };
    format!(
        "{} done, {} queued, {} denied, {} failed{folded}{set_aside}",
        urls.done, urls.queued, urls.denied, urls.failed
    )
}

/// As `--scope` takes it.
pub fn scope(scope: Scope) -> String {
    format!("{scope:?}").to_lowercase()
}

/// Why a host is held back, and until when.
pub fn hold(host: &HostReport) -> String {
    let Some(hold) = host.hold else { return "ready".into() };
    let is_failing = |origin: &&OriginReport| {
        matches!(origin.robots, RobotsState::Embargoed(_) | RobotsState::Unreachable)
    };
    match (hold, host.origins.iter().find(is_failing), host.next_fetch) {
        (Hold::Embargo, Some(origin), _) => format!("its robots.txt {}", robots(origin)),
        (_, _, Some(until)) => format!("{hold} until {}", when(until)),
        (_, _, None) => hold.to_string(),
    }
}

pub fn next_fetch(host: &HostReport) -> String {
    match (host.hold, host.next_fetch) {
        _ if host.in_flight => "after the request that is in flight".into(),
        (None, _) => "now".into(),
        (Some(Hold::Embargo), None) => "once robots.txt answers".into(),
        (Some(Hold::Operator), None) => "once it is resumed".into(),
        (Some(hold), None) => format!("not while it is {hold}"),
        (Some(hold), Some(at)) => format!("{}: {hold}", when(at)),
    }
}

/// What follows the name of a robots.txt.
pub fn robots(origin: &OriginReport) -> String {
    let Some((at, answer)) = &origin.last_answer else { return "has not been read yet".into() };
    let next = origin.refresh_at.map_or("when a URL is queued".into(), when);
    let meaning = match origin.robots {
        RobotsState::Fresh => format!("fresh until {next}"),
        RobotsState::Stale => "stale, so it is read again before any page".into(),
        RobotsState::Embargoed(until) => format!("embargoed until {}, next try {next}", when(until)),
        RobotsState::LastGood => {
            format!("failing for over 12 hours, so the last good copy applies, next try {next}")
        }
        RobotsState::Unreachable => {
            format!("embargoed until it answers, with no usable copy, next try {next}")
        }
        _ => "unreachable".into(),
    };
    format!("gave \"{answer}\" at {}; {meaning}", time(*at))
}

pub fn verdict(explanation: &Explanation) -> String {
    let Some((verdict, file)) = explanation.verdict.zip(explanation.robots_txt.as_ref()) else {
        return "none yet, since no robots.txt has been read".into();
    };
    let word = if verdict.is_allowed() { "allowed" } else { "disallowed" };
    match verdict.line() {
        Some(line) => format!(
            "{word} by line {line} of robots.txt: {}",
            Source::new(file).line(line).unwrap_or_default()
        ),
        None => format!("{word}, since no rule matches"),
    }
}

pub fn fate(explanation: &Explanation) -> String {
    let Explanation { state, time: at, status, failure, tries, .. } = explanation;
    let mut text = match (state, at) {
        (UrlState::Unknown, _) => "unknown: it was never queued".into(),
        (UrlState::Queued, Some(at)) => format!("queued, not before {}", when(*at)),
        (_, Some(at)) => format!("{state} at {}", time(*at)),
        (_, None) => state.to_string(),
    };
    match (failure, status) {
        _ if explanation.is_blocked => text += "; it is on the blocklist",
        _ if explanation.is_excluded => {
            text += "; it is excluded by a pattern or by --max-depth; `frontier scope` shows them"
        }
        (Some(why), _) if *state == UrlState::SetAside => {
            text += &format!("; {why}; `frontier host NAME --release` queues it");
        }
        (Some(failure), _) if *tries > 0 => text += &format!("; try {tries}: {failure}"),
        (Some(failure), _) => text += &format!("; unreachable: {failure}"),
        (None, Some(status)) => text += &format!("; HTTP {status}"),
        (None, None) => {}
    }
    text
}

/// Whether something keeps a host back besides the rest that any host has between its requests.
pub fn is_held(host: &HostReport) -> bool {
    host.hold != Some(Hold::Delay)
}

pub fn held_host(host: &HostReport) -> String {
    format!("{} ({} queued): {}", host.name, host.urls.queued, hold(host))
}

/// A line for each of the first few hosts that wait, for any reason, and one for the rest.
pub fn waiting_hosts(survey: &Survey) -> Vec<String> {
    let mut lines: Vec<_> = survey.held.iter().take(HOSTS_NAMED).map(held_host).collect();
    let others = (survey.stats.paused + survey.stats.waiting).saturating_sub(lines.len() as u64);
    lines.extend((others > 0).then(|| format!("and {others} more hosts")));
    lines
}
