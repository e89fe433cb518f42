//! The settings file, and the keyword arguments that are read just as the command's flags are.

use std::ffi::OsString;
use std::path::PathBuf;

use frontier_control::options::crawl::Crawl;
use frontier_control::options::file::SettingsFile;
use frontier_control::options::layers::{Layers, Origin, Setting, URLS};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::failure::{exception, invalid};

pub(crate) const AS_FLAGS: [&str; 9] = [
    "config",
    "blocklist",
    "purpose",
    "signing_key",
    "key_directory",
    "signature_agent",
    "files",
    "files_type",
    "max_file",
];
/// The arguments whose flags have other names.
const RENAMED: [(&str, &str); 4] = [
    ("fallback_agents", "fallback-agent"),
    ("strip_params", "strip-param"),
    ("headers", "header"),
    ("revisit_after", "revisit"),
];
/// Python is given the pages, and writes none of these.
const OF_THE_COMMAND: [&str; 7] =
    ["output", "warc", "request-log", "metrics", "seeds", "retry-failed", "fail-if-incomplete"];

/// One string, path or whole number, or a list of strings.
fn values_of(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<OsString>> {
    let one = value
        .extract::<PathBuf>()
        .map(OsString::from)
        .or_else(|_| value.extract::<u64>().map(|number| number.to_string().into()));
    one.map(|one| vec![one])
        .or_else(|_| value.extract())
        .map_err(|_| invalid(format_args!("{name} must be a string, a path or a list of strings")))
}

/// An argument beats the file.
pub(crate) fn read(agent: Option<&str>, options: &Bound<'_, PyDict>) -> PyResult<(Crawl, SettingsFile)> {
    let (mut layers, mut config) = (Layers::new::<Crawl>(), None);
    let given = |flag: &str, values| Setting { flag: flag.into(), values, origin: Origin::CommandLine };
    agent.into_iter().for_each(|agent| _ = layers.add(given("agent", vec![agent.into()])));
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let flag = RENAMED
            .iter()
            .find(|(argument, _)| *argument == name)
            .map_or(name.replace('_', "-"), |(_, flag)| (*flag).into());
        match AS_FLAGS.contains(&name.as_str()).then(|| values_of(&name, &value)).transpose()? {
            Some(values) if name == "config" => config = values.into_iter().next().map(PathBuf::from),
            Some(values) if !values.is_empty() => _ = layers.add(given(&flag, values)),
            _ => layers.leave_out(&flag),
        }
    }
    let file = config.map(|path| SettingsFile::read(&path, &mut layers)).transpose().map_err(exception)?;
    for flag in OF_THE_COMMAND.into_iter().filter(|flag| layers.get(flag).is_some()) {
        tracing::warn!("{flag} in the settings file is only for the command, and has no effect here");
    }
    if layers.get("agent").is_none() {
        return Err(invalid("give an agent, as an argument or in the settings file"));
    }
    Ok((layers.parse().map_err(exception)?, file.unwrap_or_default()))
}

/// The state and the seeds that a settings file names.
#[pyfunction]
pub(crate) fn state_and_seeds_of(config: PathBuf) -> PyResult<(Option<OsString>, Vec<OsString>)> {
    let mut layers = Layers::new::<Crawl>();
    SettingsFile::read(&config, &mut layers).map_err(exception)?;
    let values = |flag| layers.get(flag).map(|setting| setting.values.clone()).unwrap_or_default();
    Ok((values("state").pop(), values(URLS)))
}
