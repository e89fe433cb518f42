//! The report as HTML. The template engine escapes every value, so text from sites stays text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::findings::Findings;
use super::table::{Row, table, text};
use super::timeline::{Span, Timeline};
use super::words::{count, excerpt, length, length_or_dash, several, size, time};
use super::{chart, host_section};

const STYLE: &str = include_str!("style.css");

pub(super) fn render(findings: &Findings) -> Markup {
    let title =
        findings.subject.host.as_ref().map_or("Crawl report".into(), |host| format!("Requests to {host}"));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                @if findings.total.requests > 0 { (account_of_requests(findings)) } @else { (no_requests(findings)) }
            }
        }
    }
}

fn no_requests(findings: &Findings) -> Markup {
    html! {
        p.verdict {
            "No request was logged"
            @if let Some(since) = findings.subject.since { " from " (time(since)) " UTC" }
            @if let Some(until) = findings.subject.until { " until " (time(until)) " UTC" }
            "."
        }
    }
}

fn account_of_requests(findings: &Findings) -> Markup {
    let span = Span::of(&findings.total);
    html! {
        p.period { (time(span.start)) " to " (time(span.end)) ". All times are UTC." }
        (findings.for_the_owner.senders())
        (verdict(findings))
        (totals(findings))
        @if findings.subject.host.is_some() { (findings.for_the_owner.rules()) }
        h2 { "Pages over time" }
        (chart::requests_over_time(&findings.bars, span))
        @if findings.hosts > 1 { (costliest_hosts(findings)) }
        @if findings.hosts > 1 && findings.total.breaches > 0 { (hosts_with_breaches(findings)) }
        h2 { "Requests against the delay" }
        p {
            "A gap runs from the end of one request to the start of the next to the same host, so a host's first "
            "request has none. Where several requests fall together, the shortest gap is drawn."
        }
        @for (place, timeline) in findings.timelines.iter().enumerate() {
            (host_section::render(place, timeline, findings.logs_end))
        }
    }
}

fn verdict(findings: &Findings) -> Markup {
    let total = &findings.total;
    html! {
        @if total.breaches == 0 {
            p.verdict.good { "Every gap in the log is as long as its host's delay, Retry-After and back-off call for." }
        } @else {
            p.verdict.bad {
                (several(total.breaches, "breach", "breaches")) " on " (several(findings.hosts_with_breaches, "host", "hosts"))
                ": a request began before its host's delay, Retry-After or back-off had passed."
            }
        }
        @if findings.unreadable_lines > 0 {
            p.verdict.bad { (several(findings.unreadable_lines, "line", "lines")) " could not be read, so some requests may be missing." }
        }
        @if total.out_of_order > 0 {
            p.verdict.bad { (several(total.out_of_order, "request", "requests")) " stood out of order and could not be judged. Give each node's log as a file of its own." }
        }
    }
}

fn totals(findings: &Findings) -> Markup {
    let total = &findings.total;
    let figures = [
        ("requests", count(total.requests)),
        ("pages answered", count(findings.bars.iter().map(|bar| bar.pages).sum())),
        ("for robots.txt", count(total.robots)),
        ("failed tries", count(total.failed)),
        ("received", size(total.bytes)),
        ("hosts", count(findings.hosts)),
    ];
    html! { dl.totals { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } } }
}

fn costliest_hosts(findings: &Findings) -> Markup {
    let row = |(place, Timeline { host, account, .. }): (usize, &Timeline)| {
        let mark = if host_section::why_no_breach(account).is_some() { " *" } else { "" };
        let figures = [
            count(account.sums.requests),
            count(account.sums.failed),
            size(account.sums.bytes),
            length(account.sums.busy),
            length_or_dash(Some(account.crawl_delay).filter(|&delay| delay > 0)),
            length_or_dash(account.shortest_gap.map(|gap| gap.length)) + mark,
            length_or_dash(account.shortest_gap.map(|gap| gap.owed)),
            count(account.sums.breaches),
        ];
        let name = html! { a href={ "#host-" (place) } { (excerpt(host)) } };
        Row {
            cells: [name].into_iter().chain(figures.map(text)).collect(),
            is_bad: account.sums.breaches > 0,
        }
    };
    let names = [
        "host",
        "requests",
        "failed",
        "received",
        "in flight",
        "asks for",
        "shortest gap",
        "owed then",
        "too soon",
    ];
    let timelines = findings.timelines.iter();
    let heaviest =
        timelines.clone().max_by_key(|it| it.account.sums.bytes).filter(|it| it.account.sums.bytes > 0);
    html! {
        h2 { "The hosts that cost most" }
        @if let Some(Timeline { host, account, .. }) = heaviest {
            p { "The most bytes came from " b { (excerpt(host)) } ": " (size(account.sums.bytes)) "." }
        }
        (table(&names, timelines.clone().enumerate().map(row)))
        @if timelines.clone().any(|it| host_section::why_no_breach(&it.account).is_some()) {
            p { "* This gap is no breach. It is from before robots.txt asked for that delay, or within the error of the clock." }
        }
    }
}

fn hosts_with_breaches(findings: &Findings) -> Markup {
    let named = &findings.most_breached;
    let row = |(host, breaches): &(String, u64)| Row {
        cells: vec![text(excerpt(host)), text(count(*breaches))],
        is_bad: true,
    };
    let other_hosts = findings.hosts_with_breaches - named.len() as u64;
    let their_breaches = findings.total.breaches - named.iter().map(|(_, breaches)| breaches).sum::<u64>();
    html! {
        h2 { "Hosts with breaches" }
        (table(&["host", "too soon"], named.iter().map(row)))
        @if other_hosts > 0 {
            p.bad { "And " (several(other_hosts, "more host", "more hosts")) ", with " (several(their_breaches, "breach", "breaches")) "." }
        }
    }
}
