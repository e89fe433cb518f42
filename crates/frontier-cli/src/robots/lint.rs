//! `frontier robots lint`.

use std::io::Write;
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Context;
use robots_policy::{Finding, Rules, Severity, Source, lint_listed_urls, printable};
use serde_json::json;

use super::subject::{Subject, agent};
use crate::args::Lint;
use crate::terminal::say;

const MOST_SITEMAPS: usize = 50;
const LINES_SHOWN: usize = 3;
const LONGEST_EXCERPT: usize = 200;

fn render(finding: &Finding, source: &Source, name: &str) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        _ => Level::NOTE,
    };
    let excerpt = |&number: &u32| {
        let text: String = source.line(number).unwrap_or_default().chars().take(LONGEST_EXCERPT).collect();
        let whole = AnnotationKind::Primary.span(0..text.len());
        Snippet::source(text).path(name).line_start(number as usize).annotation(whole)
    };
    let excerpts = std::iter::once(&finding.line).chain(&finding.more_lines).take(LINES_SHOWN).map(excerpt);
    let unshown = (1 + finding.more_lines.len()).saturating_sub(LINES_SHOWN);
    let more =
        (unshown > 0).then(|| Level::NOTE.message(format!("and {unshown} more lines; --json lists them")));
    let group = level.primary_title(&finding.message).id(finding.code).elements(excerpts).elements(more);
    Renderer::styled().render(&[group.element(Level::HELP.message(finding.help))])
}

pub(crate) async fn lint(args: Lint) -> anyhow::Result<ExitCode> {
    let agent = agent(&args.names)?;
    let subject = Subject::read(&args.source, &args.names, &args.network, MOST_SITEMAPS).await?;
    let file = subject.file().context("there is no file to lint")?;
    let (mut findings, mut name) = (robots_policy::lint(file), printable(&args.source.to_string_lossy()));
    if let Subject::Live(live) = &subject {
        name = live.url.to_string();
        findings.extend(lint_listed_urls(&Rules::parse(file, &agent), &live.listed));
        if live.unread_sitemaps > 0 {
            say(format_args!(
                "sitemaps left unread, as disallowed, failing, too slow or past the first {MOST_SITEMAPS}: {}",
                live.unread_sitemaps
            ));
        }
    }

    let mut out = anstream::stdout();
    if args.json {
        let object = |it: &Finding| {
            let (code, severity, line) = (it.code, it.severity.to_string(), it.line);
            json!({ "code": code, "severity": severity, "line": line, "more_lines": it.more_lines, "message": it.message, "help": it.help })
        };
        writeln!(out, "{}", findings.iter().map(object).collect::<serde_json::Value>())?;
    } else {
        let source = Source::new(file);
        findings.iter().try_for_each(|finding| writeln!(out, "{}\n", render(finding, &source, &name)))?;
        let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(count);
        say(if findings.is_empty() {
            "no findings".into()
        } else {
            format!("errors: {errors}, warnings: {warnings}, notes: {notes}")
        });
    }
    Ok(if findings.iter().any(|finding| finding.severity == Severity::Error) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
