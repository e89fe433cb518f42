//! The answers to an operator's queries, as JSON.

use polite_crawler::{ScopeReport, append_json_line};
use polite_frontier::{
    Counts, DelaySource, Explanation, Hold, HostReport, OriginReport, RobotsState, Survey, UrlReport,
};
use robots_policy::Source;
use serde::Serialize;
use serde_json::{Value, json};

use crate::prose;

pub fn line(value: &impl Serialize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    append_json_line(&mut bytes, value)?;
    Ok(String::from_utf8(bytes)?)
}

/// An object with a field more for each count.
fn joined(mut object: Value, counts: Counts) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), json!(counts)) {
        fields.extend(more);
    }
    object
}

pub fn status(survey: &Survey) -> Value {
    let held = |host: &HostReport| {
        let reason = host.hold.map(|hold| hold.to_string());
        json!({ "host": host.name, "queued": host.urls.queued, "reason": reason, "until": host.next_fetch.map(prose::time) })
    };
    let stats = survey.stats;
    let status = json!({
        "hosts": stats.hosts, "waiting": stats.waiting, "paused": stats.paused, "seconds_left": stats.time_left.as_secs(),
        "unsorted": stats.unsorted, "lines_due": stats.saved_notices,
        "held": survey.held.iter().filter(|host| prose::is_held(host)).map(held).collect::<Vec<_>>(), "nodes": survey.nodes,
    });
    joined(status, stats.urls)
}

fn origin(origin: &OriginReport) -> Value {
    let (robots, embargoed_until) = match origin.robots {
        RobotsState::Embargoed(until) => (json!("embargoed"), Some(prose::time(until))),
        other => (json!(other), None),
    };
    let (read_at, answer) =
        origin.last_answer.as_ref().map(|(at, answer)| (prose::time(*at), answer)).unzip();
    json!({
        "origin": origin.origin, "robots": robots, "embargoed_until": embargoed_until,
        "read_at": read_at, "answer": answer, "refresh_at": origin.refresh_at.map(prose::time),
    })
}

pub fn host(host: &HostReport) -> Value {
    let delay_line = if let DelaySource::Robots(line) = host.delay_source { Some(line) } else { None };
    let object = json!({
        "host": host.name, "delay": host.delay.as_secs_f64(), "delay_source": host.delay_source.name(), "delay_line": delay_line,
        "in_flight": host.in_flight, "hold": host.hold, "paused": host.hold.is_some_and(Hold::is_pause),
        "next_fetch": host.next_fetch.map(prose::time), "origins": host.origins.iter().map(origin).collect::<Vec<_>>(),
    });
    joined(object, host.urls)
}

pub fn explain(explanation: &Explanation, with_file: bool) -> Value {
    let Explanation { url, state, time, status, failure, tries, verdict, robots_txt, .. } = explanation;
    let line = verdict.and_then(|verdict| verdict.line());
    let rule = line.zip(robots_txt.as_ref()).and_then(|(line, file)| Source::new(file).line(line));
    json!({
        "url": url, "fate": state, "time": time.map(prose::time), "status": status, "error": failure, "tries": tries,
        "blocked": explanation.is_blocked, "allowed": verdict.map(|verdict| verdict.is_allowed()), "rule_line": line, "rule": rule,
        "origin": explanation.origin.as_ref().map(origin), "host": explanation.host.as_ref().map(host),
        "robots_txt": robots_txt.as_deref().filter(|_| with_file).map(String::from_utf8_lossy),
    })
}

pub fn url(report: &UrlReport) -> Value {
    let UrlReport { url, state, time, status, failure, tries, depth, priority, .. } = report;
    json!({
        "url": url, "fate": state, "time": time.map(prose::time), "status": status, "error": failure, "tries": tries,
        "depth": depth, "priority": priority,
    })
}

pub fn scope(scope: &ScopeReport, dropped: &[String]) -> Value {
    let mut object = json!(scope);
    (object["scope"], object["dropped"]) = (prose::scope(scope.scope).into(), dropped.into());
    object
}
