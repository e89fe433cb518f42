//! The settings that one run hands on to the next: who it is, its pace and its outputs.

use std::ffi::OsString;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use frontier_control::prose;
use frontier_control::state::State;
use polite_frontier::{Frontier, SavedSettings};
use serde::{Deserialize, Serialize};

use crate::args::{Crawl, DEFAULT_AGENT};

/// Tells this note from the crawler's, and from those of a program that embeds it.
const NOTE_PREFIX: &[u8] = b"frontier crawl 1\n";
const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_PER_ADDRESS: u32 = 4;

/// Those that the frontier does not save by itself. Part of the stored format, as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    contact: Option<String>,
    user_agent: Option<String>,
    output: Option<OsString>,
    warc: Option<OsString>,
    request_log: Option<OsString>,
    body: bool,
    links: bool,
}

impl Note {
    fn last_of(notes: &[Arc<[u8]>]) -> Self {
        let last = notes.iter().rev().find_map(|note| note.strip_prefix(NOTE_PREFIX));
        last.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
    }

    /// In a cluster, outputs belong to each node.
    fn kept_in(self, state: &State) -> Self {
        match state {
            State::Folder(_) => self,
            State::Database(_) => {
                Self { contact: self.contact, user_agent: self.user_agent, ..Self::default() }
            }
        }
    }
}

/// What the last run has left.
#[derive(Default)]
pub(super) struct Earlier {
    settings: Option<SavedSettings>,
    note: Note,
}

impl Earlier {
    pub(super) fn new(settings: Option<SavedSettings>, notes: &[Arc<[u8]>], state: &State) -> Self {
        Self { settings, note: Note::last_of(notes).kept_in(state) }
    }
}

/// Each setting as this run has it: from its flag, or else from the last run, or else by default.
pub(super) struct Settings {
    pub(super) agent: String,
    pub(super) fallback_agents: Vec<String>,
    pub(super) contact: Option<String>,
    pub(super) user_agent: Option<String>,
    pub(super) delay: Duration,
    pub(super) max_rate: Option<f64>,
    pub(super) max_per_address: u32,
    /// `None` is standard output.
    pub(super) output: Option<PathBuf>,
    pub(super) warc: Option<PathBuf>,
    pub(super) request_log: Option<PathBuf>,
    pub(super) body: bool,
    pub(super) links: bool,
    /// The flags that it has from the last run, as they would be typed.
    pub(super) taken_over: Vec<String>,
}

/// Chooses between flags and saved values, and lists the saved ones that it takes.
#[derive(Default)]
struct Chooser(Vec<String>);

impl Chooser {
    fn choose<T>(
        &mut self,
        given: Option<T>,
        saved: Option<T>,
        typed: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        given.or_else(|| saved.inspect(|saved| self.0.push(typed(saved))))
    }

    fn value<T: Debug>(&mut self, flag: &str, given: Option<T>, saved: Option<T>) -> Option<T> {
        self.choose(given, saved, |value| format!("{flag} {value:?}"))
    }

    fn path(&mut self, flag: &str, given: &Option<PathBuf>, saved: Option<&OsString>) -> Option<PathBuf> {
        self.value(flag, given.clone(), saved.map(PathBuf::from))
    }

    fn switch(&mut self, flag: &str, is_given: bool, is_saved: bool) -> bool {
        self.choose(is_given.then_some(()), is_saved.then_some(()), |()| flag.to_owned()).is_some()
    }
}

fn unless<T>(is_dropped: bool, saved: Option<T>) -> Option<T> {
    if is_dropped { None } else { saved }
}

/// Whether the saved `User-Agent` header would hide a new contact, or name an agent whose rules no longer apply.
fn is_header_outdated(args: &Crawl, earlier: &Earlier) -> bool {
    let old_agent = earlier.settings.as_ref().map(|saved| saved.agent.to_lowercase());
    let replaced =
        old_agent.filter(|old| args.names.agent.as_ref().is_some_and(|new| new.to_lowercase() != *old));
    let header = earlier.note.user_agent.as_deref().unwrap_or_default().to_lowercase();
    let has_a_new_contact = args.contact.is_some();
    has_a_new_contact || replaced.is_some_and(|old| header.contains(&old))
}

impl Settings {
    pub(super) fn new(args: &Crawl, earlier: &Earlier) -> Self {
        let (mut chooser, saved, note) = (Chooser::default(), earlier.settings.as_ref(), &earlier.note);
        // A default is not worth a mention.
        let saved_agent = saved.map(|it| it.agent.clone()).filter(|agent| agent != DEFAULT_AGENT);
        let saved_delay = saved.map(|it| it.delay).filter(|&delay| delay != DEFAULT_DELAY);
        let saved_per_address =
            saved.map(|it| it.max_per_address).filter(|&most| most != DEFAULT_PER_ADDRESS);
        let saved_fallbacks = saved.map(|it| it.fallback_agents.clone()).filter(|names| !names.is_empty());
        let given_fallbacks = Some(args.names.fallback_agent.clone()).filter(|names| !names.is_empty());
        let drops_header = args.no_user_agent || is_header_outdated(args, earlier);
        Self {
            agent: chooser
                .value("--agent", args.names.agent.clone(), saved_agent)
                .unwrap_or(DEFAULT_AGENT.into()),
            fallback_agents: chooser
                .choose(given_fallbacks, unless(args.no_fallback_agent, saved_fallbacks), |names| {
                    names
                        .iter()
                        .map(|name| format!("--fallback-agent {name:?}"))
                        .collect::<Vec<_>>()
                        .join(" ")
                })
                .unwrap_or_default(),
            contact: chooser.value(
                "--contact",
                args.contact.clone(),
                unless(args.no_contact, note.contact.clone()),
            ),
            user_agent: chooser.value(
                "--user-agent",
                args.user_agent.clone(),
                unless(drops_header, note.user_agent.clone()),
            ),
            delay: chooser
                .choose(args.delay, saved_delay, |&delay| format!("--delay {}", prose::length(delay)))
                .unwrap_or(DEFAULT_DELAY),
            max_rate: chooser.value(
                "--max-rate",
                args.max_rate,
                unless(args.no_max_rate, saved.and_then(|it| it.max_rate)),
            ),
            max_per_address: chooser
                .value("--max-per-address", args.max_per_address, saved_per_address)
                .unwrap_or(DEFAULT_PER_ADDRESS),
            output: chooser
                .path("--output", &args.output, note.output.as_ref())
                .filter(|path| path.as_os_str() != "-"),
            warc: chooser.path("--warc", &args.warc, unless(args.no_warc, note.warc.as_ref())),
            request_log: chooser.path(
                "--request-log",
                &args.request_log,
                unless(args.no_request_log, note.request_log.as_ref()),
            ),
            body: chooser.switch("--body", args.body, note.body && !args.no_body),
            links: chooser.switch("--links", args.links, note.links && !args.no_links),
            taken_over: chooser.0,
        }
    }

    /// Saves them for the next run, unless they are saved already.
    pub(super) async fn save(
        &self,
        frontier: &Frontier,
        earlier: &Earlier,
        state: &State,
    ) -> anyhow::Result<()> {
        let note = Note {
            contact: self.contact.clone(),
            user_agent: self.user_agent.clone(),
            output: lasting_path(self.output.as_deref())?,
            warc: lasting_path(self.warc.as_deref())?,
            request_log: lasting_path(self.request_log.as_deref())?,
            body: self.body,
            links: self.links,
        };
        let note = note.kept_in(state);
        if note != earlier.note {
            frontier.add_note(&[NOTE_PREFIX, &serde_json::to_vec(&note)?].concat()).await?;
        }
        Ok(())
    }
}

/// The absolute path, unless it names a device or one of this process's open files, as a shell's `>(…)` does.
fn lasting_path(path: Option<&Path>) -> std::io::Result<Option<OsString>> {
    let is_a_device = |path: &PathBuf| {
        path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
    };
    Ok(path
        .map(std::path::absolute)
        .transpose()?
        .filter(|path| !is_a_device(path))
        .map(PathBuf::into_os_string))
}
