//! The report's charts. They stretch to any width, so their labels stand outside them as ordinary text.

use std::fmt::Write;

use maud::{Markup, html};

use super::findings::Bar;
use super::log::Micros;
use super::timeline::{Band, COLUMNS, Column, Span, Timeline};
use super::words;

const HEIGHT: f64 = 100.0;
/// A gap that is shorter is drawn at the foot of the scale.
const SHORTEST_DRAWN: f64 = 100.0;

/// `labels` are those of the scale, each with its height from the top.
fn frame(description: &str, span: Span, labels: &[(f64, String)], drawing: Markup) -> Markup {
    html! {
        div.chart {
            div.scale { @for (top, label) in labels { span style={ "top:" (format!("{top:.1}")) "%" } { (label) } } }
            svg role="img" aria-label=(description) viewBox={ "0 0 " (COLUMNS) " " (HEIGHT) } preserveAspectRatio="none" {
                @for (top, _) in labels { path.grid d=(format!("M0 {top:.1}H{COLUMNS}")) {} }
                (drawing)
            }
            div.times { span { (words::time(span.start)) } span { (words::time(span.end)) } }
        }
    }
}

fn legend(keys: &[(&str, &str)]) -> Markup {
    html! { ul.legend { @for (class, meaning) in keys { li { i class=(class) {} (meaning) } } } }
}

pub(super) fn requests_over_time(bars: &[Bar], span: Span) -> Markup {
    let tallest = bars.iter().map(|bar| bar.pages + bar.robots + bar.failed).max().unwrap_or(0).max(1);
    let (width, mut paths) = (COLUMNS as f64 / bars.len() as f64, [const { String::new() }; 3]);
    for (place, bar) in bars.iter().enumerate() {
        let mut top = HEIGHT;
        for (path, requests) in
            paths.iter_mut().zip([bar.pages, bar.robots, bar.failed]).filter(|(_, it)| *it > 0)
        {
            let height = HEIGHT * requests as f64 / tallest as f64;
            top -= height;
            let _ = write!(
                path,
                "M{:.1} {top:.2}v{height:.2}h{:.1}V{top:.2}z",
                width * place as f64,
                width * 0.85
            );
        }
    }
    let drawing = html! { @for (class, path) in ["page", "robots", "failed"].iter().zip(paths) { path class={ "bar " (class) } d=(path) {} } };
    let each = words::length((span.end - span.start) / bars.len() as Micros);
    html! {
        p { "Each bar counts the requests that began within " (each) "." }
        (frame("Requests over time", span, &[(0.0, words::count(tallest)), (HEIGHT, "0".into())], drawing))
        (legend(&[("page", "pages"), ("robots", "robots.txt"), ("failed", "failed tries")]))
    }
}

/// Places lengths of time on a logarithmic scale that has room for all of a timeline's.
struct Scale {
    lowest: f64,
    highest: f64,
}

impl Scale {
    fn of(columns: &[Column]) -> Self {
        let delays = columns.iter().flat_map(|it| [it.delay, it.crawl_delay]).filter(|&delay| delay > 0);
        let logs: Vec<f64> = columns.iter().filter_map(|it| it.gap).chain(delays).map(Self::log).collect();
        let (lowest, highest) =
            (logs.iter().copied().reduce(f64::min), logs.iter().copied().reduce(f64::max));
        Self { lowest: lowest.unwrap_or(6.0) - 0.35, highest: highest.unwrap_or(6.0) + 0.35 }
    }

    fn log(length: Micros) -> f64 {
        (length as f64).max(SHORTEST_DRAWN).log10()
    }

    fn top(&self, length: Micros) -> f64 {
        HEIGHT * (self.highest - Self::log(length)) / (self.highest - self.lowest)
    }

    fn labels(&self) -> Vec<(f64, String)> {
        const ROUND: [f64; 18] = [
            1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 120.0, 600.0, 1800.0, 7200.0,
            43_200.0, 259_200.0,
        ];
        let lengths = ROUND.map(|seconds| (seconds * 1e6).round() as Micros);
        let within: Vec<_> =
            lengths.into_iter().filter(|&it| (0.0..=HEIGHT).contains(&self.top(it))).collect();
        within
            .iter()
            .step_by(within.len().div_ceil(6).max(1))
            .map(|&it| (self.top(it), words::length(it)))
            .collect()
    }
}

/// A line at the height of a delay. A delay is that of the rest before a request, so it reaches back to the last.
fn steps(columns: &[Column], scale: &Scale, delay: impl Fn(&Column) -> Micros) -> String {
    let (mut path, mut from) = (String::new(), 0);
    for (place, column) in columns.iter().enumerate().filter(|(_, column)| column.requests > 0) {
        if delay(column) > 0 {
            let _ = write!(path, "M{from} {:.1}H{}", scale.top(delay(column)), place + 1);
        }
        from = place + 1;
    }
    path
}

pub(super) fn gaps(timeline: &Timeline) -> Markup {
    if timeline.account.shortest_gap.is_none() {
        return html! { p { "There is no gap to draw." } };
    }
    let (columns, scale) = (&timeline.columns, Scale::of(&timeline.columns));
    let path = |part: &dyn Fn(usize, &Column) -> Option<String>| -> String {
        columns.iter().enumerate().filter_map(|(place, column)| part(place, column)).collect()
    };
    let band =
        |cause| path(&|place, it| (it.pause == Some(cause)).then(|| format!("M{place} 0h1v{HEIGHT}h-1z")));
    let class_of = |it: &Column| match (it.has_a_breach, it.has_a_failure) {
        (true, _) => "breach",
        (false, true) => "failed",
        (false, false) => "page",
    };
    let dot = |place, gap| format!("M{place}.5 {:.1}h0.01", scale.top(gap));
    let dots = |class| path(&|place, it| it.gap.filter(|_| class_of(it) == class).map(|gap| dot(place, gap)));
    let drawing = html! {
        path.band.back-off d=(band(Band::BackOff)) {}
        path.band.retry-after d=(band(Band::RetryAfter)) {}
        path.band.challenge d=(band(Band::Challenge)) {}
        path.band.embargo d=(band(Band::Embargo)) {}
        path.line.delay d=(steps(columns, &scale, |it| it.delay)) {}
        path.line.asked d=(steps(columns, &scale, |it| it.crawl_delay)) {}
        @for class in ["page", "failed", "breach"] { path class={ "dot " (class) } d=(dots(class)) {} }
    };
    let has = |test: &dyn Fn(&Column) -> bool| columns.iter().any(test);
    let keys = [
        (true, ("page", "gap before a request")),
        (has(&|it| it.has_a_failure), ("failed", "before one that failed")),
        (has(&|it| it.has_a_breach), ("breach", "too short")),
        (has(&|it| it.crawl_delay > 0), ("rule asked", "delay that robots.txt asks for")),
        (has(&|it| it.delay > it.crawl_delay), ("rule delay", "delay in force")),
        (has(&|it| it.pause == Some(Band::RetryAfter)), ("area retry-after", "Retry-After")),
        (has(&|it| it.pause == Some(Band::BackOff)), ("area back-off", "back-off")),
        (has(&|it| it.pause == Some(Band::Challenge)), ("area challenge", "bot challenge")),
        (has(&|it| it.pause == Some(Band::Embargo)), ("area embargo", "embargo")),
    ];
    html! {
        (frame("The gap before each request, against the delay", timeline.span(), &scale.labels(), drawing))
        (legend(&keys.into_iter().filter(|(is_used, _)| *is_used).map(|(_, key)| key).collect::<Vec<_>>()))
    }
}
