//! The options that one run hands on to the next: who it is, its pace and its outputs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use polite_frontier::{Frontier, SavedCrawl, SavedSettings};

use super::groups::DEFAULT_AGENT;
use super::layers::{Layers, Origin, Setting};
use crate::state::State;

/// Tells this note from the crawler's, and from those of a program that embeds it.
const NOTE_PREFIX: &[u8] = b"frontier options 1\n";
pub const DEFAULT_DELAY: Duration = Duration::from_secs(1);
pub const DEFAULT_PER_ADDRESS: u32 = 4;
/// The frontier saves the agent, the pace, the purposes and the blocklist by itself, and the note has the rest.
const OF_THE_CRAWL: [&str; 3] = ["config", "contact", "user-agent"];
/// In a cluster these belong to each node, and are not saved.
const OF_A_MACHINE: [&str; 11] = [
    "signing-key",
    "key-directory",
    "signature-agent",
    "output",
    "warc",
    "request-log",
    "body",
    "links",
    "text",
    "files",
    "files-type",
];
const PATHS: [&str; 6] = ["config", "signing-key", "output", "warc", "request-log", "files"];
/// The first of each pair means nothing without the second.
const DEPENDENT: [(&str, &str); 3] =
    [("key-directory", "signing-key"), ("signature-agent", "signing-key"), ("files-type", "files")];

/// Each flag with its values. Part of the stored format, as JSON.
type Note = BTreeMap<String, Vec<OsString>>;

/// What the last run has left.
#[derive(Default)]
pub struct LastRun {
    settings: Option<SavedSettings>,
    note: Note,
}

impl LastRun {
    pub async fn of(saved: Option<&SavedCrawl>) -> anyhow::Result<Self> {
        let Some(saved) = saved else { return Ok(Self::default()) };
        let mut last = None;
        let keep_ours =
            |note: &[u8]| last = note.strip_prefix(NOTE_PREFIX).map(<[u8]>::to_vec).or(last.take());
        saved.for_each_note(keep_ours).await?;
        Ok(Self {
            settings: saved.settings().await?,
            note: last.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default(),
        })
    }

    /// The settings file that it had.
    pub fn config(&self) -> Option<PathBuf> {
        Some(self.note.get("config")?.first()?.into())
    }

    /// A default is not worth a mention, and is left out.
    fn flags_of_the_frontier(&self) -> Vec<(&str, Vec<OsString>)> {
        let Some(saved) = &self.settings else { return Vec::new() };
        let one = |value: Option<String>| value.into_iter().map(Into::into).collect();
        let flags: [(_, Vec<OsString>); 7] = [
            ("agent", one(Some(saved.agent.clone()).filter(|agent| agent != DEFAULT_AGENT))),
            ("fallback-agent", saved.fallback_agents.iter().map(Into::into).collect()),
            ("purpose", saved.purposes.iter().map(|purpose| purpose.name().into()).collect()),
            ("blocklist", saved.blocklist.iter().map(Into::into).collect()),
            (
                "delay",
                one((saved.delay != DEFAULT_DELAY)
                    .then(|| humantime::format_duration(saved.delay).to_string())),
            ),
            ("max-rate", one(saved.max_rate.map(|rate| rate.to_string()))),
            (
                "max-per-address",
                one((saved.max_per_address != DEFAULT_PER_ADDRESS).then(|| saved.max_per_address.to_string())),
            ),
        ];
        flags.into_iter().filter(|(_, values)| !values.is_empty()).collect()
    }

    /// Whether its `User-Agent` header would name an agent whose rules no longer apply.
    fn is_header_outdated(&self, layers: &Layers) -> bool {
        let lower = |values: &[OsString]| values.first().map(|value| value.to_string_lossy().to_lowercase());
        let (old, new) = (
            self.settings.as_ref().map(|it| it.agent.to_lowercase()),
            layers.get("agent").and_then(|it| lower(&it.values)),
        );
        let header = self.note.get("user-agent").and_then(|values| lower(values)).unwrap_or_default();
        old.zip(new).is_some_and(|(old, new)| old != new && header.contains(&old))
    }

    /// Adds what it had below all other options. Returns those that count, as they would be typed.
    pub fn add_to(&self, layers: &mut Layers, state: &State) -> Vec<String> {
        if self.is_header_outdated(layers) {
            layers.leave_out("user-agent");
        }
        let of_the_note = flags_kept_in(state).filter_map(|flag| Some((flag, self.note.get(flag)?.clone())));
        let mut taken_over = Vec::new();
        for (flag, values) in self.flags_of_the_frontier().into_iter().chain(of_the_note) {
            let is_moot =
                DEPENDENT.iter().any(|&(dependent, on)| dependent == flag && layers.get(on).is_none());
            let typed = |value: &OsString| match value.to_str() {
                Some(number) if number.starts_with(char::is_numeric) && !number.contains(' ') => {
                    format!("--{flag} {number}")
                }
                _ => format!("--{flag} {value:?}"),
            };
            let shown = if values.is_empty() {
                vec![format!("--{flag}")]
            } else {
                values.iter().map(typed).collect()
            };
            if !is_moot && layers.add(Setting { flag: flag.to_owned(), values, origin: Origin::LastRun }) {
                taken_over.extend(shown);
            }
        }
        taken_over
    }

    /// Saves this run's options for the next, unless they are saved already. Those of a file are read from there again.
    pub async fn replace(&self, layers: &Layers, frontier: &Frontier, state: &State) -> anyhow::Result<()> {
        let mut note = Note::new();
        for flag in flags_kept_in(state) {
            let values = match layers.get(flag).filter(|setting| setting.origin != Origin::File) {
                Some(setting) if PATHS.contains(&flag) => lasting_path(&setting.values)?,
                Some(setting) => Some(setting.values.clone()),
                // A proxy leaves a crawl's outputs as they are.
                None => self.note.get(flag).filter(|_| layers.arg(flag).is_none()).cloned(),
            };
            note.extend(values.map(|values| (flag.to_owned(), values)));
        }
        if note != self.note {
            frontier.add_note(&[NOTE_PREFIX, &serde_json::to_vec(&note)?].concat()).await?;
        }
        Ok(())
    }
}

fn flags_kept_in(state: &State) -> impl Iterator<Item = &'static str> {
    let is_a_folder = matches!(state, State::Folder(_));
    OF_THE_CRAWL.into_iter().chain(OF_A_MACHINE.into_iter().filter(move |_| is_a_folder))
}

/// The absolute path, unless it names standard output, a device or one of this process's open files, as a shell's `>(…)` does.
fn lasting_path(given: &[OsString]) -> std::io::Result<Option<Vec<OsString>>> {
    let is_a_device = |path: &PathBuf| {
        path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
    };
    let path = given.first().filter(|&path| path != "-").map(std::path::absolute).transpose()?;
    Ok(path.filter(|path| !is_a_device(path)).map(|path| vec![path.into()]))
}
