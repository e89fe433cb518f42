//! Getting the file that both commands read.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use polite_crawler::{Crawler, LiveRobots, parse_seed};
use robots_policy::{Agent, Answer, Rules};

use crate::args::{Names, Network};
use crate::terminal::say;

/// A person is waiting, and these are only a few requests. The site's own delay holds as ever.
const DELAY: Duration = Duration::from_millis(200);
const MAX_WAIT: Duration = Duration::from_secs(10);

pub(super) enum Subject {
    File(Vec<u8>),
    Live(Box<LiveRobots>),
}

impl Subject {
    pub(super) async fn read(
        source: &Path,
        names: &Names,
        network: &Network,
        max_sitemaps: usize,
    ) -> anyhow::Result<Self> {
        let Some(url) = source.to_str().filter(|text| text.contains("://")) else {
            let mut bytes = Vec::new();
            let read = File::open(source)
                .and_then(|file| file.take(Rules::MAX_FILE_SIZE as u64).read_to_end(&mut bytes));
            read.with_context(|| {
                format!("{source:?} cannot be read as a file, and a live site starts with https://")
            })?;
            return Ok(Self::File(bytes));
        };
        let crawler =
            network.apply(Crawler::builder(names.frontier().delay(DELAY).max_wait(MAX_WAIT).max_tries(1)));
        let live = LiveRobots::fetch(crawler, &parse_seed(url)?, max_sitemaps).await?;
        let meaning = match live.answer {
            Answer::Rules => "its rules apply",
            Answer::NoRules => "there are no rules, so everything is allowed",
            _ => {
                "that starts an embargo, so a polite crawler fetches no page for 12 hours or until it answers"
            }
        };
        say(format_args!("{} gave \"{}\": {meaning}", live.url, live.outcome));
        Ok(Self::Live(Box::new(live)))
    }

    /// `None` during an embargo.
    pub(super) fn file(&self) -> Option<&[u8]> {
        match self {
            Self::File(bytes) => Some(bytes),
            Self::Live(live) => (live.answer != Answer::Failure).then_some(&live.file),
        }
    }
}

pub(super) fn agent(names: &Names) -> anyhow::Result<Agent> {
    Ok(names.fallback_agent.iter().try_fold(Agent::new(names.agent())?, |agent, name| agent.or(name))?)
}
