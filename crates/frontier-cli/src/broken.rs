//! `frontier broken`: the links in a crawl's lines that lead, through any redirects, to an error.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use robots_policy::printable;
use serde::Deserialize;

use crate::failure::Usage;
use crate::terminal::say;

/// As many as a crawl follows.
const MOST_HOPS: usize = 10;

/// What is needed of a line of a crawl's output.
#[derive(Deserialize)]
struct Line {
    url: String,
    fate: String,
    status: Option<u16>,
    error: Option<String>,
    redirect: Option<String>,
    links: Option<Vec<Link>>,
}

#[derive(Deserialize)]
struct Link {
    url: String,
    text: String,
}

/// What a URL last answered.
enum Answer {
    /// Or else robots.txt forbids us to look.
    Sound,
    Broken(String),
    Redirect(String),
}

/// Where a link ends.
enum End<'a> {
    Sound,
    Broken { url: &'a str, why: &'a str },
    Unchecked(&'a str),
}

impl Line {
    /// `None` if the line has no news of its URL.
    fn answer(&self) -> Option<Answer> {
        Some(match (self.fate.as_str(), self.status, &self.redirect) {
            ("duplicate" | "set_aside", ..) | (_, Some(304), _) => return None,
            ("failed" | "refused", ..) => Answer::Broken(self.error.clone().unwrap_or_default()),
            (_, Some(status @ 400..), _) => Answer::Broken(format!("HTTP {status}")),
            (_, _, Some(target)) => Answer::Redirect(target.clone()),
            (_, Some(301..=303 | 307 | 308), None) => {
                Answer::Broken("the redirect has no usable Location".into())
            }
            _ => Answer::Sound,
        })
    }
}

/// By URL, the last answer and the number of its line. A page that was fetched again has several lines.
#[derive(Default)]
struct Answers(HashMap<String, (Answer, usize)>);

impl Answers {
    fn follow<'a>(&'a self, link: &'a str) -> End<'a> {
        let mut url = link;
        for _ in 0..=MOST_HOPS {
            match self.0.get(url) {
                None => return End::Unchecked(url),
                Some((Answer::Sound, _)) => return End::Sound,
                Some((Answer::Broken(why), _)) => return End::Broken { url, why },
                Some((Answer::Redirect(target), _)) => url = target,
            }
        }
        End::Broken { url: link, why: "its redirects never end" }
    }

    fn is_newest(&self, line: &Line, number: usize) -> bool {
        self.0.get(&line.url).is_some_and(|&(_, newest)| newest == number)
    }
}

/// Gives `each` every line with its number, and returns how many were no lines of a crawl.
fn read(path: &Path, mut each: impl FnMut(Line, usize) -> io::Result<()>) -> anyhow::Result<usize> {
    let unreadable = || format!("{path:?} cannot be read");
    let (file, mut bad_lines) = (File::open(path).with_context(unreadable)?, 0);
    anyhow::ensure!(
        file.metadata()?.is_file(),
        Usage("the lines are read twice, so they must be in a file".into())
    );
    for (number, bytes) in BufReader::new(file).split(b'\n').enumerate() {
        let bytes = bytes.with_context(unreadable)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        match serde_json::from_slice(text) {
            Ok(line) => each(line, number)?,
            Err(_) => bad_lines += usize::from(!text.is_empty()),
        }
    }
    Ok(bad_lines)
}

/// A site's text as a cell that neither a terminal nor a spreadsheet acts on.
fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '"']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

pub(crate) fn run(path: &Path, lists_unchecked: bool) -> anyhow::Result<ExitCode> {
    let (mut answers, mut has_links) = (Answers::default(), false);
    let bad_lines = read(path, |line, number| {
        has_links |= line.links.is_some();
        answers.0.extend(line.answer().map(|answer| (line.url, (answer, number))));
        Ok(())
    })?;
    anyhow::ensure!(
        has_links,
        "no line of {path:?} lists links; crawl with --links, and --fresh if it is finished"
    );

    let (mut output, mut broken, mut unchecked) = (BufWriter::new(io::stdout().lock()), 0, HashSet::new());
    read(path, |line, number| {
        let links = line.links.iter().flatten().filter(|_| answers.is_newest(&line, number));
        for link in links.filter(|link| link.url.starts_with("http://") || link.url.starts_with("https://")) {
            match answers.follow(&link.url) {
                End::Broken { url, why } if !lists_unchecked => {
                    let way = if url == link.url { String::new() } else { format!(", at {url}") };
                    let cells =
                        [&link.url, &line.url, &link.text, &format!("{why}{way}")].map(|text| cell(text));
                    writeln!(output, "{}", cells.join("\t"))?;
                    broken += 1;
                }
                End::Unchecked(url) if unchecked.insert(url.to_owned()) && lists_unchecked => {
                    writeln!(output, "{}", printable(url))?;
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    output.flush()?;
    if bad_lines > 0 {
        say(format_args!("lines that were left out, since no crawl wrote them: {bad_lines}"));
    }
    if !lists_unchecked {
        say(format_args!("broken links: {broken}; targets that were not fetched: {}", unchecked.len()));
    }
    Ok(ExitCode::SUCCESS)
}
