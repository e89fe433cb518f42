//! `polite_frontier.robots`. Its classes are these, with no Python between a check and the matcher.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pyo3::prelude::*;
use robots_policy::{Agent, Source};
use url::Url;

use crate::failure::{exception, guarded, invalid};

/// A file, which is split into lines only if one is asked for.
struct File {
    bytes: Vec<u8>,
    source: OnceLock<Source>,
}

/// What one robots.txt asks of one crawler. `parse` makes it.
#[pyclass(frozen, module = "polite_frontier.robots")]
pub(crate) struct Rules {
    rules: robots_policy::Rules,
    file: Arc<File>,
}

#[pymethods]
impl Rules {
    #[staticmethod]
    fn _parse(
        py: Python<'_>,
        file: &[u8],
        agent: &str,
        fallbacks: Vec<String>,
        dialect: &str,
    ) -> PyResult<Self> {
        let agent =
            Agent::new(agent).and_then(|agent| fallbacks.iter().try_fold(agent, |it, name| it.or(name)));
        let (agent, dialect) = (agent.map_err(exception)?, dialect.parse().map_err(invalid)?);
        let bytes = file[..file.len().min(robots_policy::Rules::MAX_FILE_SIZE)].to_vec();
        let rules = py.detach(|| guarded(|| Ok(robots_policy::Rules::parse_as(&bytes, &agent, dialect))))?;
        Ok(Self { rules, file: Arc::new(File { bytes, source: OnceLock::new() }) })
    }

    /// Whether an absolute URL, or a path that starts with `/`, may be fetched.
    #[pyo3(signature = (url, /))]
    fn allows(&self, url: &str) -> PyResult<bool> {
        guarded(|| Ok(self.rules.check(url).is_allowed()))
    }

    /// As `allows`, with the line that decides.
    #[pyo3(signature = (url, /))]
    fn check(&self, url: &str) -> PyResult<Verdict> {
        let verdict = guarded(|| Ok(self.rules.check(url)))?;
        Ok(Verdict { allowed: verdict.is_allowed(), line: verdict.line(), file: self.file.clone() })
    }

    /// The longest rest between requests that `Crawl-delay` or `Request-rate` asks for, or None.
    #[getter]
    fn delay(&self) -> Option<Duration> {
        // The most whole days that a `timedelta` holds.
        self.rules.delay().map(|delay| delay.min(Duration::from_hours(999_999_999 * 24)))
    }

    /// The URLs of its `Sitemap` lines. A relative one is resolved against `file_url`, the file's own.
    fn sitemaps(&self, file_url: &str) -> PyResult<Vec<String>> {
        let base =
            Url::parse(file_url).map_err(|why| invalid(format_args!("file_url is not a URL: {why}")))?;
        guarded(|| Ok(self.rules.sitemaps(&base).map(String::from).collect()))
    }
}

/// What the rules say of one URL. It is true if the URL may be fetched.
#[pyclass(frozen, module = "polite_frontier.robots")]
pub(crate) struct Verdict {
    /// Whether the URL may be fetched.
    #[pyo3(get)]
    allowed: bool,
    /// The number of the deciding line, from 1, or None if no rule matches.
    #[pyo3(get)]
    line: Option<u32>,
    file: Arc<File>,
}

#[pymethods]
impl Verdict {
    /// The text of the deciding line, or None if no rule matches.
    #[getter]
    fn rule(&self) -> PyResult<Option<String>> {
        let File { bytes, source } = &*self.file;
        guarded(|| Ok(self.line.and_then(|line| source.get_or_init(|| Source::new(bytes)).line(line))))
    }

    fn __bool__(&self) -> bool {
        self.allowed
    }

    fn __repr__(&self) -> PyResult<String> {
        let word = if self.allowed { "allowed" } else { "disallowed" };
        Ok(match self.line.zip(self.rule()?) {
            Some((line, rule)) => format!("<{word} by line {line}: {rule}>"),
            None => format!("<{word}, since no rule matches>"),
        })
    }
}

/// A code, a severity, a line, more lines, a message and its help.
type Finding = (&'static str, String, u32, Vec<u32>, String, &'static str);

#[pyfunction]
pub(crate) fn lint(py: Python<'_>, file: &[u8]) -> PyResult<Vec<Finding>> {
    let findings = py.detach(|| guarded(|| Ok(robots_policy::lint(file))))?.into_iter();
    Ok(findings
        .map(|it| (it.code, it.severity.to_string(), it.line, it.more_lines, it.message, it.help))
        .collect())
}

/// The crawler's name in a whole `User-Agent` header, or None if it names only a browser.
#[pyfunction]
pub(crate) fn agent_of(header: &str) -> PyResult<Option<String>> {
    guarded(|| Ok(Agent::from_header(header).map(|agent| agent.name().to_owned())))
}
