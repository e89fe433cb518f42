//! Reading a settings file as flags.

use std::any::TypeId;
use std::error::Error as _;
use std::ffi::OsString;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command};
use encoding_rs_io::DecodeReaderBytes;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::crawl::Crawl;
use super::layers::{Layers, Origin, Setting, URLS, command_of, flag_of};
use super::proxy::Proxy;
use super::site::Site;
use crate::failure::Usage;

const LARGEST_FILE: usize = 64 << 20;
/// The crawl itself saves these, so none of them can keep a value from the environment to itself.
const ALWAYS_SAVED: [&str; 13] = [
    "agent",
    "fallback-agent",
    "purpose",
    "blocklist",
    "delay",
    "max-rate",
    "max-per-address",
    "scope",
    "include",
    "exclude",
    "max-depth",
    "strip-param",
    "header-for",
];
/// These say what to do with the file, or with a proxy.
const NO_KEYS: [&str; 4] = ["config", "no-config", "env", "until-unused"];

/// What a file has besides flags.
#[derive(Default)]
pub struct SettingsFile {
    pub sites: Vec<(String, Site)>,
    /// Each value that it took from the environment, with its name. None may be printed.
    pub secrets: Vec<(String, String)>,
}

/// What is wrong, and where in the file.
struct Mistake(Range<usize>, String);

struct Reader<'a> {
    folder: &'a Path,
    file: SettingsFile,
}

impl SettingsFile {
    /// Adds its flags to `layers`. Those that only the other command has are checked, and left out.
    pub fn read(path: &Path, layers: &mut Layers) -> anyhow::Result<Self> {
        let mut text = String::new();
        let read = std::fs::File::open(path).and_then(|file| {
            DecodeReaderBytes::new(file.take(LARGEST_FILE as u64)).read_to_string(&mut text)
        });
        read.map_err(|cause| Usage(format!("the settings file {path:?} cannot be read: {cause}")))?;
        anyhow::ensure!(
            text.len() < LARGEST_FILE,
            Usage(format!("the settings file {path:?} is over 64 MiB"))
        );

        let mut reader = Reader { folder: path.parent().unwrap_or(Path::new("")), file: Self::default() };
        let text = text.trim_start_matches('\u{feff}');
        reader.read(text, layers).map_err(|Mistake(place, what)| {
            let line = 1 + text.bytes().take(place.start).filter(|&byte| byte == b'\n').count();
            Usage(format!("{path:?}, line {line}: {what}"))
        })?;
        Ok(reader.file)
    }
}

fn find<'a>(key: &Spanned<impl AsRef<str>>, commands: &'a [Command]) -> Result<&'a Arg, Mistake> {
    let written = key.get_ref().as_ref();
    let name = written.trim().to_ascii_lowercase().replace('_', "-");
    let args = commands.iter().flat_map(Command::get_arguments);
    let keys: Vec<_> =
        args.filter_map(|arg| Some((flag_of(arg).filter(|flag| !NO_KEYS.contains(flag))?, arg))).collect();
    let all = keys.iter().map(|&(flag, _)| flag).chain((commands.len() > 1).then_some("site"));
    keys.iter().find(|(flag, _)| *flag == name).map(|&(_, arg)| arg).ok_or_else(|| {
        let name = &name[..name.floor_char_boundary(100)];
        let nearest = all.min_by_key(|flag| strsim::damerau_levenshtein(flag, name)).unwrap_or_default();
        Mistake(key.span(), format!("there is no key {name:?} here; the nearest is {nearest:?}"))
    })
}

/// Has the option's own parser judge a value. The error does not quote it.
fn check(arg: &Arg, value: &OsString) -> Result<(), String> {
    let alone = Arg::new("value")
        .value_parser(arg.get_value_parser().clone())
        .ignore_case(arg.is_ignore_case_set())
        .value_delimiter(arg.get_value_delimiter());
    let parsed =
        Command::new("key").no_binary_name(true).arg(alone).try_get_matches_from([&"--".into(), value]);
    let choices =
        || arg.get_possible_values().iter().map(|choice| choice.get_name()).collect::<Vec<_>>().join(", ");
    parsed.map_err(|error| match error.source() {
        Some(why) => why.to_string(),
        None if value.is_empty() => "it is empty".to_owned(),
        None => format!("it is one of {}", choices()),
    })?;
    let text = value.to_string_lossy();
    match flag_of(arg).unwrap_or_default() {
        "header" if !text.contains(':') => Err("write a header as 'Name: value'".into()),
        "include" | "exclude" => polite_crawler::check_pattern(&text).map_err(|error| error.to_string()),
        "agent" | "fallback-agent" => {
            robots_policy::Agent::new(&text).map(drop).map_err(|error| error.to_string())
        }
        URLS => polite_crawler::parse_seed(&text).map(drop).map_err(|_| "it is no http or https URL".into()),
        _ => Ok(()),
    }
}

impl Reader<'_> {
    fn read(&mut self, text: &str, layers: &mut Layers) -> Result<(), Mistake> {
        let mut table = DeTable::parse(text)
            .map_err(|error| Mistake(error.span().unwrap_or_default(), error.message().to_owned()))?
            .into_inner();
        let sites = table.keys().find(|key| key.get_ref().eq_ignore_ascii_case("site")).cloned();
        if let Some(sites) = sites.and_then(|key| table.remove(&key)) {
            self.read_sites(&sites)?;
        }
        self.read_table(&table, &[command_of::<Crawl>(), command_of::<Proxy>()], layers)
    }

    fn read_sites(&mut self, sites: &Spanned<DeValue<'_>>) -> Result<(), Mistake> {
        let misshapen = |place| {
            Mistake(
                place,
                "start a site's settings with [site.\"example.com\"], with the name in quotes".into(),
            )
        };
        let commands = [command_of::<Site>()];
        for (name, settings) in sites.get_ref().as_table().ok_or_else(|| misshapen(sites.span()))? {
            let is_flat = |table: &&DeTable<'_>| table.values().all(|value| !value.get_ref().is_table());
            let table =
                settings.get_ref().as_table().filter(is_flat).ok_or_else(|| misshapen(name.span()))?;
            let mistake = |why: String| Mistake(name.span(), why);
            let (site, mut layers) = (
                polite_frontier::site_name(name.get_ref()).map_err(|error| mistake(error.to_string()))?,
                Layers::new::<Site>(),
            );
            self.read_table(table, &commands, &mut layers)?;
            let mut settings: Site = layers.parse().map_err(|error| mistake(error.to_string()))?;
            // An empty list lifts the patterns of the crawl.
            let has =
                |key: &str| table.keys().any(|it| it.get_ref().eq_ignore_ascii_case(key)).then(Vec::new);
            (settings.include, settings.exclude) =
                (settings.include.or(has("include")), settings.exclude.or(has("exclude")));
            self.file.sites.push((site, settings));
        }
        Ok(())
    }

    fn read_table(
        &mut self,
        table: &DeTable<'_>,
        commands: &[Command],
        layers: &mut Layers,
    ) -> Result<(), Mistake> {
        let mut flags = Vec::<String>::new();
        for (key, value) in table {
            let arg = find(key, commands)?;
            let Some(setting) = self.setting(arg, value)? else { continue };
            if let Some(other) =
                flags.iter().find(|other| **other == setting.flag || layers.conflict(other, &setting.flag))
            {
                return Err(Mistake(
                    key.span(),
                    format!("{} cannot be set together with {other}", setting.flag),
                ));
            }
            flags.push(setting.flag.clone());
            layers.add(setting);
        }
        Ok(())
    }

    /// `false` and an empty list drop what was saved.
    fn setting(&mut self, arg: &Arg, value: &Spanned<DeValue<'_>>) -> Result<Option<Setting>, Mistake> {
        let flag = flag_of(arg).unwrap_or_default();
        let setting = |flag: String, values| Ok(Some(Setting { flag, values, origin: Origin::File }));
        let items = match (value.get_ref(), arg.get_action()) {
            (DeValue::Boolean(true), ArgAction::SetTrue) => return setting(flag.into(), Vec::new()),
            (DeValue::Boolean(false), ArgAction::SetTrue) if flag.starts_with("no-") => return Ok(None),
            (DeValue::Boolean(false), ArgAction::SetTrue) => {
                return setting(format!("no-{flag}"), Vec::new());
            }
            (_, ArgAction::SetTrue) => return Err(Mistake(value.span(), format!("{flag} is true or false"))),
            (DeValue::Array(items), ArgAction::Append) if items.is_empty() => {
                return setting(format!("no-{flag}"), Vec::new());
            }
            (DeValue::Array(items), ArgAction::Append) => &items[..],
            _ => std::slice::from_ref(value),
        };
        let read = |item: &Spanned<DeValue<'_>>| {
            self.value(arg, item.get_ref())
                .map_err(|why| Mistake(item.span(), format!("the value of {flag} is wrong: {why}")))
        };
        setting(flag.into(), items.iter().map(read).collect::<Result<_, _>>()?)
    }

    fn value(&mut self, arg: &Arg, value: &DeValue<'_>) -> Result<OsString, String> {
        let text = match value {
            DeValue::String(text) => self.expand(flag_of(arg).unwrap_or_default(), text.trim())?,
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            _ => return Err("it is one string or number".into()),
        };
        let is_a_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>()
            && !["", "-"].contains(&text.as_str());
        // A database's settings are left for the state to refuse.
        let is_a_database = text.contains("://")
            || arg.get_id() == "state" && crate::state::State::of(text.clone().into()).is_err();
        let value = if is_a_path && !is_a_database { self.folder.join(text).into() } else { text.into() };
        check(arg, &value).map(|()| value)
    }

    /// Replaces each `${NAME}`. `$${` stands for `${`.
    fn expand(&mut self, flag: &str, mut rest: &str) -> Result<String, String> {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                text.extend([before, "${"]);
                rest = after;
                continue;
            }
            let name;
            (name, rest) = after.split_once('}').ok_or("a ${ has no }")?;
            text.push_str(before);
            let is_a_login = text.split_once("://").is_some_and(|(_, it)| !it.contains(['/', '@']))
                && rest.split('/').next().is_some_and(|it| it.contains('@'));
            if ALWAYS_SAVED.contains(&flag) || flag == URLS && !is_a_login {
                return Err(format!(
                    "it is saved with the crawl, and ${{{name}}} must never be; write it out, or give it on the command line"
                ));
            }
            let secret = std::env::var(name).map_err(|_| format!("the variable {name} is not set"))?;
            text.push_str(&secret);
            self.file.secrets.push((secret, format!("${{{name}}}")));
        }
        Ok(text + rest)
    }
}
