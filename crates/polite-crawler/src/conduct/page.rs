//! The report as HTML. The template engine escapes every value, so text from sites stays text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart;
use super::findings::Findings;
use super::log::{Logged, Micros};
use super::timeline::{Cause, Span, Timeline};
use super::words::{count, exact_time, excerpt, length, several, size, time};

const STYLE: &str = include_str!("style.css");
/// The timelines of this many hosts are open from the start, as is any with a breach.
const OPEN_TIMELINES: usize = 3;

pub(super) fn render(findings: &Findings) -> Markup {
    let title =
        findings.only_host.as_ref().map_or("Crawl report".into(), |host| format!("Requests to {host}"));
    let span = Span::of(&findings.total);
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
                p.period { (time(span.start)) " to " (time(span.end)) ". All times are UTC." }
                (verdict(findings))
                (totals(findings))
                h2 { "Pages over time" }
                (chart::requests_over_time(&findings.bars, span))
                @if findings.hosts > 1 { (costliest_hosts(findings)) }
                h2 { "Requests against the delay" }
                p {
                    "A gap runs from the end of one request to the start of the next to the same host. "
                    "Where several requests fall together, the shortest gap is drawn."
                }
                @for (place, timeline) in findings.timelines.iter().enumerate() { (host(place, timeline)) }
            }
        }
    }
}

fn verdict(findings: &Findings) -> Markup {
    let total = &findings.total;
    html! {
        @if total.breaches == 0 {
            p.verdict.good { "Every gap in the log is as long as its host's delay and Retry-After call for." }
        } @else {
            p.verdict.bad { (several(total.breaches, "breach", "breaches")) ": a request began before its host's delay or Retry-After had passed." }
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

fn table(headings: &[&str], rows: Markup) -> Markup {
    html! { div.scrolls { table { thead { tr { @for heading in headings { th { (heading) } } } } tbody { (rows) } } } }
}

fn length_or_dash(micros: Option<Micros>) -> String {
    micros.map_or("–".into(), length)
}

fn costliest_hosts(findings: &Findings) -> Markup {
    let rows = html! {
        @for (place, Timeline { host, account, .. }) in findings.timelines.iter().enumerate() {
            tr.bad[account.sums.breaches > 0] {
                td.text { a href={ "#host-" (place) } { (excerpt(host)) } }
                td { (count(account.sums.requests)) }
                td { (count(account.sums.failed)) }
                td { (size(account.sums.bytes)) }
                td { (length(account.sums.busy)) }
                td { (length_or_dash(Some(account.crawl_delay).filter(|&delay| delay > 0))) }
                td { (length_or_dash(account.shortest_gap)) }
                td { (count(account.sums.breaches)) }
            }
        }
    };
    let headings =
        ["host", "requests", "failed", "received", "in flight", "asks for", "shortest gap", "too soon"];
    html! { h2 { "The hosts that cost most" } (table(&headings, rows)) }
}

fn host(place: usize, timeline: &Timeline) -> Markup {
    let sums = &timeline.account.sums;
    html! {
        details id={ "host-" (place) } open[place < OPEN_TIMELINES || sums.breaches > 0] {
            summary {
                b { (excerpt(&timeline.host)) } " " (several(sums.requests, "request", "requests"))
                @if timeline.account.crawl_delay > 0 { ", asks for " (length(timeline.account.crawl_delay)) }
                @if let Some(gap) = timeline.account.shortest_gap { ", shortest gap " (length(gap)) }
            }
            (chart::gaps(timeline))
            @if sums.breaches > 0 { (breaches(timeline)) }
            @if timeline.pause_count > 0 { (pauses(timeline)) }
            @if !timeline.requests.is_empty() { (requests(timeline)) }
        }
    }
}

fn heading(what: &str, listed: usize, all: u64) -> Markup {
    html! { h3 { (what) @if (listed as u64) < all { ": the first " (count(listed as u64)) " of " (count(all)) } } }
}

fn breaches(timeline: &Timeline) -> Markup {
    let rows = html! {
        @for (request, gap) in &timeline.breaches {
            tr.bad { td { (exact_time(request.facts.start)) } td { (length(gap.length)) } td { (length(gap.owed)) } td.text { (excerpt(&request.url)) } }
        }
    };
    html! { (heading("Breaches", timeline.breaches.len(), timeline.account.sums.breaches)) (table(&["start", "gap", "owed", "URL"], rows)) }
}

fn pauses(timeline: &Timeline) -> Markup {
    let why = |cause| match cause {
        Cause::BackOff => "back-off after a failed try",
        Cause::RetryAfter => "its Retry-After",
        Cause::Embargo => "embargo, while robots.txt failed",
    };
    let rows = html! {
        @for pause in &timeline.pauses {
            tr { td { (time(pause.span.start)) } td { (length(pause.span.end - pause.span.start)) } td.text { (why(pause.cause)) } }
        }
    };
    html! { (heading("Pauses", timeline.pauses.len(), timeline.pause_count)) (table(&["from", "for", "why"], rows)) }
}

fn answer(request: &Logged) -> String {
    let status = request.facts.status.map(|status| status.to_string());
    status.into_iter().chain(request.error.as_deref().map(excerpt)).collect::<Vec<_>>().join(": ")
}

fn requests(timeline: &Timeline) -> Markup {
    let rows = html! {
        @for (request, gap) in &timeline.requests {
            tr.bad[gap.is_some_and(|gap| gap.is_a_breach())] {
                td { (exact_time(request.facts.start)) }
                td { (length_or_dash(gap.map(|gap| gap.length))) }
                td { (length_or_dash(gap.map(|gap| gap.owed))) }
                td.text { (excerpt(&request.url)) }
                td.text { (answer(request)) }
            }
        }
    };
    html! {
        (heading("Requests", timeline.requests.len(), timeline.account.sums.requests))
        (table(&["start", "gap", "owed", "URL", "answer"], rows))
    }
}
