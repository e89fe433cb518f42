//! Options from several places, of which the first to set one wins: the command line, a file, and the last run.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};

use crate::failure::Usage;

/// What a settings file calls the seeds, which have no flag.
pub const URLS: &str = "urls";

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    CommandLine,
    File,
    LastRun,
}

#[derive(Clone)]
pub struct Setting {
    /// Without its dashes.
    pub flag: String,
    /// A switch has none.
    pub values: Vec<OsString>,
    pub origin: Origin,
}

pub struct Layers {
    command: Command,
    settings: Vec<Setting>,
    /// Flags that the caller sets in another way.
    left_out: Vec<String>,
}

pub(super) fn command_of<A: Args>() -> Command {
    A::augment_args(Command::new("frontier")).no_binary_name(true)
}

/// `None` for the command behind a proxy, which no file can set.
pub(super) fn flag_of(arg: &Arg) -> Option<&str> {
    arg.get_long().or((arg.get_id() == "seed_urls").then_some(URLS))
}

impl Layers {
    pub fn new<A: Args>() -> Self {
        Self { command: command_of::<A>(), settings: Vec::new(), left_out: Vec::new() }
    }

    /// Starts with the flags that were typed.
    pub fn typed<A: Args>(matches: &ArgMatches) -> Self {
        let mut layers = Self::new::<A>();
        for arg in layers.command.get_arguments() {
            let id = arg.get_id().as_str();
            if let Some(flag) =
                flag_of(arg).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))
            {
                let values =
                    matches.get_raw(id).filter(|_| arg.get_action().takes_values()).into_iter().flatten();
                layers.settings.push(Setting {
                    flag: flag.to_owned(),
                    values: values.map(Into::into).collect(),
                    origin: Origin::CommandLine,
                });
            }
        }
        layers
    }

    pub fn leave_out(&mut self, flag: &str) {
        self.left_out.push(flag.to_owned());
    }

    pub(super) fn arg(&self, flag: &str) -> Option<&Arg> {
        self.command.get_arguments().find(|arg| flag_of(arg) == Some(flag))
    }

    pub fn get(&self, flag: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.flag == flag)
    }

    /// Whether two flags cannot be given together, as `--warc` and `--no-warc`.
    pub(super) fn conflict(&self, one: &str, other: &str) -> bool {
        let (Some(one), Some(other)) = (self.arg(one), self.arg(other)) else { return false };
        self.command.get_arg_conflicts_with(one).contains(&other)
            || self.command.get_arg_conflicts_with(other).contains(&one)
    }

    /// Adds a setting below those so far. Returns whether it counts. Seeds add up.
    pub fn add(&mut self, setting: Setting) -> bool {
        let flag = setting.flag.as_str();
        let beats_it = |earlier: &str| earlier == flag && flag != URLS || self.conflict(earlier, flag);
        let is_beaten =
            self.settings.iter().map(|it| &it.flag).chain(&self.left_out).any(|earlier| beats_it(earlier));
        let counts = !is_beaten && self.arg(flag).is_some();
        self.settings.extend(counts.then_some(setting));
        counts
    }

    pub fn parse<A: Args>(&self) -> anyhow::Result<A> {
        let (mut flags, mut seeds) = (Vec::new(), Vec::new());
        for Setting { flag, values, .. } in &self.settings {
            let with_value = |value: &OsString| {
                [format!("--{flag}=").into(), value.clone()].into_iter().collect::<OsString>()
            };
            match flag.as_str() {
                URLS => seeds.extend(values.iter().cloned()),
                _ if values.is_empty() => flags.push(format!("--{flag}").into()),
                _ => flags.extend(values.iter().map(with_value)),
            }
        }
        let line = flags.into_iter().chain(["--".into()]).chain(seeds);
        let parsed =
            self.command.clone().try_get_matches_from(line).and_then(|matches| A::from_arg_matches(&matches));
        parsed.map_err(|error| {
            let message = error.to_string();
            let first_paragraph =
                message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            Usage(first_paragraph.split_whitespace().collect::<Vec<_>>().join(" ")).into()
        })
    }
}
