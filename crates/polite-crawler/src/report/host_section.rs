//! One host's part of the report: its chart, and its breaches, pauses and requests.

use maud::{Markup, html};
use polite_frontier::Hold;

use super::account::Account;
use super::chart;
use super::log::Micros;
use super::pauses::Pause;
use super::table::{Row, table, text};
use super::timeline::{Listed, Timeline};
use super::words::{count, exact_time, excerpt, length, length_or_dash, several, time};

/// The sections of this many hosts are open from the start, as is any with a breach.
const OPEN_SECTIONS: usize = 3;

/// `logs_end` is the last moment that the report knows of.
pub(super) fn render(place: usize, timeline: &Timeline, logs_end: Micros) -> Markup {
    let Timeline { host, account, .. } = timeline;
    let running = timeline.pauses.newest.iter().rev().find(|pause| is_running(pause, logs_end));
    html! {
        details id={ "host-" (place) } open[place < OPEN_SECTIONS || account.sums.breaches > 0] {
            summary {
                b { (excerpt(host)) } " " (several(account.sums.requests, "request", "requests"))
                @if account.crawl_delay > 0 { ", asks for " (length(account.crawl_delay)) }
                @if let Some(gap) = account.shortest_gap {
                    ", shortest gap " (length(gap.length)) " where " (length(gap.owed)) " was owed"
                }
                @if let Some(pause) = running { "; still " (pause.cause) " when the log ends" }
            }
            @if let Some(why) = why_no_breach(account) { p { (why) } }
            (chart::gaps(timeline))
            @if account.sums.breaches > 0 { (breaches(timeline)) }
            @if timeline.pauses.count > 0 { (pauses(timeline, logs_end)) }
            @if !timeline.requests.is_empty() { (requests(timeline)) }
        }
    }
}

/// For a shortest gap that looks like a breach and is none.
pub(super) fn why_no_breach(account: &Account) -> Option<&'static str> {
    let gap = account.shortest_gap.filter(|gap| !gap.is_a_breach())?;
    if gap.length < gap.owed {
        Some(
            "Its shortest gap reads up to 0.05% short of what was owed, which is within the error of the clock.",
        )
    } else if gap.length < account.crawl_delay {
        Some("Its shortest gap is from a time when its robots.txt had not yet been read, or asked for less.")
    } else {
        None
    }
}

fn is_running(pause: &Pause, logs_end: Micros) -> bool {
    // An embargo that the last request has ended is logged as ending a moment after that.
    const MOMENT: Micros = 500_000;
    pause.end.is_none_or(|end| end > logs_end + MOMENT)
}

fn heading(what: &str, listed: usize, all: u64) -> Markup {
    html! { h3 { (what) @if (listed as u64) < all { ": the newest " (count(listed as u64)) " of " (count(all)) } } }
}

fn request_row(request: &Listed) -> Row {
    let status = request.status.map(|status| status.to_string());
    let answer: Vec<_> = status.into_iter().chain(request.error.as_deref().map(excerpt)).collect();
    let cells = [
        exact_time(request.start),
        length_or_dash(request.gap.map(|gap| gap.length)),
        length_or_dash(request.gap.map(|gap| gap.owed)),
        excerpt(&request.url),
        answer.join(": "),
    ];
    Row { cells: cells.map(text).into(), is_bad: request.gap.is_some_and(|gap| gap.is_a_breach()) }
}

fn breaches(timeline: &Timeline) -> Markup {
    html! {
        (heading("Breaches", timeline.breaches.len(), timeline.account.sums.breaches))
        (table(&["start", "gap", "owed", "URL"], timeline.breaches.iter().rev().map(request_row)))
    }
}

fn requests(timeline: &Timeline) -> Markup {
    html! {
        (heading("Requests", timeline.requests.len(), timeline.account.sums.requests))
        (table(&["start", "gap", "owed", "URL", "answer"], timeline.requests.iter().rev().map(request_row)))
    }
}

fn pauses(timeline: &Timeline, logs_end: Micros) -> Markup {
    let row = |pause: &Pause| {
        let why = match pause.cause {
            Hold::Embargo => "embargoed, while its robots.txt failed".to_owned(),
            cause => cause.to_string(),
        };
        let cells = [
            time(pause.start),
            pause.end.map_or("robots.txt answers".into(), time),
            length_or_dash(pause.end.map(|end| end - pause.start)),
            if is_running(pause, logs_end) { why + "; still running when the log ends" } else { why },
        ];
        Row { cells: cells.map(text).into(), is_bad: false }
    };
    html! {
        (heading("Pauses", timeline.pauses.newest.len(), timeline.pauses.count))
        (table(&["from", "until", "for", "why"], timeline.pauses.newest.iter().rev().map(row)))
    }
}
