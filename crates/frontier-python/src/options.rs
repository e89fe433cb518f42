//! From keyword arguments to the builders of the frontier and the crawler.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use frontier_control::state::State;
use frontier_control::units::duration_or_forever;
use polite_crawler::Scope;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDelta, PyDict, PyString};

use crate::failure::{exception, invalid};
use crate::settings;

/// One keyword argument.
pub(crate) struct Argument<'py> {
    name: String,
    value: Bound<'py, PyAny>,
}

impl<'py> Argument<'py> {
    pub(crate) fn new(name: &str, value: Bound<'py, PyAny>) -> Self {
        Self { name: name.to_owned(), value }
    }

    /// `None` asks for the default.
    fn all_of(options: &Bound<'py, PyDict>) -> PyResult<Vec<Self>> {
        let given = options.iter().filter(|(_, value)| !value.is_none());
        given.map(|(name, value)| Ok(Self { name: name.extract()?, value })).collect()
    }

    /// The value is not shown, since it may be a secret.
    fn wrong(&self, wanted: &str) -> PyErr {
        invalid(format_args!("{} must be {wanted}", self.name))
    }

    fn get<T: FromPyObjectOwned<'py>>(&self, wanted: &str) -> PyResult<T> {
        self.value.extract().map_err(|_| self.wrong(wanted))
    }

    fn count<T: FromPyObjectOwned<'py>>(&self) -> PyResult<T> {
        self.get(&format!("a whole number from 0 to {}", u64::MAX >> (64 - 8 * size_of::<T>())))
    }

    fn flag(&self) -> PyResult<bool> {
        self.get("True or False")
    }

    fn text(&self) -> PyResult<String> {
        self.get("a string")
    }

    /// A lone string is a list of one.
    fn texts(&self) -> PyResult<Vec<String>> {
        if self.value.is_instance_of::<PyString>() {
            return Ok(vec![self.text()?]);
        }
        self.get("a string or a list of strings")
    }

    pub(crate) fn duration(&self) -> PyResult<Duration> {
        const WANTED: &str = "a timedelta or a number of seconds, and not negative";
        if self.value.is_instance_of::<PyDelta>() {
            return self.get(WANTED);
        }
        match self.get(WANTED)? {
            seconds @ 0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            _ => Err(self.wrong(WANTED)),
        }
    }

    fn scope(&self) -> PyResult<Scope> {
        match &*self.text()? {
            "host" => Ok(Scope::Host),
            "domain" => Ok(Scope::Domain),
            "prefix" => Ok(Scope::Prefix),
            "any" => Ok(Scope::Any),
            _ => Err(self.wrong("'host', 'domain', 'prefix' or 'any'")),
        }
    }

    fn unknown(&self) -> PyErr {
        PyTypeError::new_err(format!("unexpected keyword argument '{}'", self.name))
    }
}

/// The seconds in a text such as `15m`, as the command's flags take it. `None` is forever.
#[pyfunction]
pub(crate) fn seconds_of(text: &str) -> PyResult<Option<f64>> {
    let duration = duration_or_forever(text).map_err(invalid)?;
    Ok((duration != Duration::MAX).then_some(duration.as_secs_f64()))
}

/// `None` is memory.
pub(crate) fn state(given: Option<PathBuf>) -> PyResult<Option<State>> {
    if given.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
        return Err(invalid("the state is empty; give a folder, a postgres:// URL, or None for memory"));
    }
    given.map(State::of).transpose().map_err(exception)
}

/// The builder, and the arguments that are not for it.
fn shared<'py>(
    mut builder: polite_frontier::Builder,
    options: &Bound<'py, PyDict>,
) -> PyResult<(polite_frontier::Builder, Vec<Argument<'py>>)> {
    let mut others = Vec::new();
    for it in Argument::all_of(options)? {
        builder = match &*it.name {
            "fallback_agents" => {
                it.texts()?.iter().fold(builder, |builder, name| builder.fallback_agent(name))
            }
            "delay" => builder.delay(it.duration()?),
            "slowdown" => builder.slowdown(it.get("a number")?),
            "max_rate" => builder.max_rate(it.get("a number")?),
            "max_per_address" => builder.max_per_address(it.count()?),
            "max_wait" => builder.max_wait(it.duration()?),
            "max_tries" => builder.max_tries(it.count()?),
            "max_pages_per_host" => builder.max_pages_per_host(it.count()?),
            "max_pages_per_domain" => builder.max_pages_per_domain(it.count()?),
            "max_hosts_per_domain" => builder.max_hosts_per_domain(it.count()?),
            "lease_time" => builder.lease_time(it.duration()?),
            "revisit_after" => builder.revisit_after(it.duration()?),
            "takeover" => builder.takeover(it.duration()?),
            "memory" => builder.memory(it.count()?),
            "create" => builder.create(it.flag()?),
            "purpose" if it.texts()?.is_empty() => builder.purposes([]),
            name if settings::AS_FLAGS.contains(&name) => builder,
            _ => {
                others.push(it);
                builder
            }
        };
    }
    Ok((builder, others))
}

async fn ask_the_system(host: String, may_look_up: Arc<AtomicBool>) -> Option<IpAddr> {
    if !may_look_up.load(Ordering::Relaxed) {
        return None;
    }
    // The least, so that a host whose answers come in any order stays in one group.
    tokio::net::lookup_host((host, 0)).await.ok()?.map(|address| address.ip()).min()
}

pub(crate) fn frontier(
    agent: Option<&str>,
    options: &Bound<'_, PyDict>,
    may_look_up: &Arc<AtomicBool>,
) -> PyResult<polite_frontier::Builder> {
    let (flags, file) = settings::read(agent, options)?;
    let (builder, others) = shared(flags.frontier(&file.sites).map_err(exception)?, options)?;
    others.iter().try_fold(builder, |builder, it| {
        Ok(match &*it.name {
            "max_in_flight" => builder.max_in_flight(it.count()?),
            "avoid_traps" => builder.avoid_traps(it.flag()?),
            "resolve_hosts" if it.flag()? => {
                let may_look_up = may_look_up.clone();
                builder.resolver(move |host| ask_the_system(host, may_look_up.clone()))
            }
            "resolve_hosts" => builder,
            _ => return Err(it.unknown()),
        })
    })
}

pub(crate) fn crawler(agent: Option<&str>, options: &Bound<'_, PyDict>) -> PyResult<polite_crawler::Builder> {
    let (flags, file) = settings::read(agent, options)?;
    let (frontier, others) = shared(flags.frontier(&file.sites).map_err(exception)?, options)?;
    others.iter().try_fold(flags.crawler(frontier, &file.sites).map_err(exception)?, |builder, it| {
        Ok(match &*it.name {
            "scope" => builder.scope(it.scope()?),
            "include" => it.texts()?.iter().fold(builder, |builder, pattern| builder.include(pattern)),
            "exclude" => it.texts()?.iter().fold(builder, |builder, pattern| builder.exclude(pattern)),
            "strip_params" => it.texts()?.iter().fold(builder, |builder, name| builder.strip_param(name)),
            "max_depth" => builder.max_depth(it.count()?),
            "max_pages" => builder.max_pages(it.count()?),
            "max_time" => builder.max_time(it.duration()?),
            "max_body" => builder.max_body(it.count()?),
            "sitemaps" => builder.sitemaps(it.flag()?),
            "requisites" => builder.requisites(it.flag()?),
            "text" => builder.text(it.flag()?),
            "links" => builder.links(it.flag()?),
            "concurrency" => builder.concurrency(it.count()?),
            "timeout" => builder.timeout(it.duration()?),
            "contact" => builder.contact(&it.text()?),
            "user_agent" => builder.user_agent(&it.text()?),
            "cookies" => builder.cookies(it.flag()?),
            "fresh" => builder.fresh(it.flag()?),
            "without_secrets" => builder.without_secrets(it.flag()?),
            "allow_private" => builder.allow_private(it.flag()?),
            "header_for" => it.texts()?.iter().fold(builder, |builder, host| builder.header_for(host)),
            "headers" => {
                let headers: Vec<(String, String)> = it.get("a mapping of strings to strings")?;
                headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value))
            }
            _ => return Err(it.unknown()),
        })
    })
}
