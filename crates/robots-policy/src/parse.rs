//! Reads a file in one pass, keeping only the groups that name the crawler best so far.

use std::time::Duration;

use crate::agent::Rank;
use crate::clean_param::{CleanParams, CleanParamsBuilder};
use crate::dialect::starts_with;
use crate::matcher::{Matcher, MatcherBuilder};
use crate::source::{SIZE_LIMIT, Text};
use crate::syntax::{Directive, Key, Line};
use crate::usage::{Purpose, Usage, UsageSource};
use crate::usage_lines::{UsageLines, append};
use crate::{Agent, Dialect, VisitTime, values};

/// What a file reports besides its rules and delay.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    /// One to a line.
    pub(crate) sitemaps: String,
    pub(crate) clean_params: CleanParams,
    pub(crate) host: Option<Box<str>>,
    pub(crate) visit_time: Option<VisitTime>,
    pub(crate) content_signal: String,
    pub(crate) signal_lines: Option<Box<UsageLines>>,
    pub(crate) usage_lines: Option<Box<UsageLines>>,
    /// The agent's, if the file has either kind of line.
    pub(crate) purposes: Vec<Purpose>,
}

/// What a file says to one agent.
pub(crate) struct Parsed {
    pub(crate) matcher: Matcher,
    /// With its line.
    pub(crate) delay: Option<(Duration, u32)>,
    pub(crate) extras: Extras,
}

pub(crate) fn parse(file: &[u8], agent: &Agent, dialect: Dialect) -> Parsed {
    parse_noting(file, agent, dialect, None)
}

/// The numbers of the lines that name the agent best, and of the rules and delays that they give it.
pub(crate) fn binding_lines(file: &[u8], agent: &Agent) -> Vec<u32> {
    let mut lines = Vec::new();
    parse_noting(file, agent, Dialect::Standard, Some(&mut lines));
    lines
}

fn parse_noting(
    file: &[u8],
    agent: &Agent,
    dialect: Dialect,
    binding_lines: Option<&mut Vec<u32>>,
) -> Parsed {
    let text = Text::decode(file, dialect);
    let mut parser = Parser {
        agent,
        dialect,
        best: Rank::UNNAMED,
        group: Group::default(),
        rules: MatcherBuilder::with_room_for(text.len().min(SIZE_LIMIT)),
        delay: None,
        clean_params: CleanParamsBuilder::default(),
        extras: Extras::default(),
        uses: Vec::new(),
        binding_lines,
    };
    for (line, number) in text.lines().zip(1..) {
        match Line::read(line) {
            Line::Directive(directive) => parser.directive(&directive, number),
            Line::Blank if dialect == Dialect::Original => parser.end_group(),
            _ => {}
        }
    }
    parser.end_group();
    if dialect == Dialect::Yandex && text.was_cut() {
        parser.rules.clear();
    }
    parser.finish()
}

/// The agents that a `Crawl-delay` or `Request-rate` line belongs to: those named since the last one.
#[derive(Clone, Copy)]
struct Addressees {
    rank: Rank,
    complete: bool,
}

impl Addressees {
    fn name(&mut self, rank: Rank) {
        self.rank = if std::mem::take(&mut self.complete) { rank } else { self.rank.min(rank) };
    }

    fn address(&mut self) -> Rank {
        self.complete = true;
        self.rank
    }
}

struct Group<'a> {
    rank: Rank,
    has_rules: bool,
    of_delay: Addressees,
    of_rate: Addressees,
    /// Lines for the whole group, whose rank a later `User-agent` may still improve.
    uses: Vec<(Key, &'a [u8], u32)>,
}

impl Default for Group<'_> {
    fn default() -> Self {
        let nobody = Addressees { rank: Rank::UNNAMED, complete: true };
        Self { rank: Rank::UNNAMED, has_rules: false, of_delay: nobody, of_rate: nobody, uses: Vec::new() }
    }
}

struct Parser<'a> {
    agent: &'a Agent,
    dialect: Dialect,
    best: Rank,
    group: Group<'a>,
    rules: MatcherBuilder,
    delay: Option<(Duration, u32)>,
    uses: Vec<(Key, &'a [u8], u32)>,
    clean_params: CleanParamsBuilder,
    extras: Extras,
    /// Where to note the lines that apply, if they are wanted.
    binding_lines: Option<&'a mut Vec<u32>>,
}

impl<'a> Parser<'a> {
    fn note_line(&mut self, rank: Rank, line: u32) {
        if self.binding_lines.is_some() && self.applies(rank) {
            self.binding_lines.iter_mut().for_each(|lines| lines.push(line));
        }
    }

    fn applies(&self, rank: Rank) -> bool {
        rank == self.best && rank != Rank::UNNAMED
    }

    #[inline]
    fn directive(&mut self, directive: &Directive<'a>, line: u32) {
        let &Directive { key, value, written_key, .. } = directive;
        if self.dialect == Dialect::Original && (key == Key::Allow || !starts_with(written_key, key.name())) {
            return;
        }
        match key {
            Key::UserAgent => self.user_agent(value, line),
            Key::Allow | Key::Disallow => self.rule(value, key == Key::Allow, line),
            Key::CrawlDelay => self.delay(values::crawl_delay(value), line, |group| &mut group.of_delay),
            Key::RequestRate => self.delay(values::request_rate(value), line, |group| &mut group.of_rate),
            Key::VisitTime | Key::ContentSignal | Key::ContentUsage => {
                self.group.uses.push((key, value, line))
            }
            Key::Sitemap if !value.is_empty() => {
                self.extras.sitemaps.push_str(&String::from_utf8_lossy(value));
                self.extras.sitemaps.push('\n');
            }
            Key::CleanParam => self.clean_params.add(value),
            Key::Host if self.extras.host.is_none() => self.extras.host = values::host(value).map(Box::from),
            Key::Sitemap | Key::Host | Key::Unknown => {}
        }
    }

    fn user_agent(&mut self, value: &[u8], line: u32) {
        if self.group.has_rules {
            self.end_group();
        }
        let mut rank = self.agent.rank(value, self.dialect).unwrap_or(Rank::UNNAMED);
        if self.dialect == Dialect::Original && rank == self.best && self.group.rank != rank {
            // Only the first record for a name counts.
            rank = Rank::UNNAMED;
        }
        if rank < self.best {
            self.best = rank;
            self.rules.clear();
            self.delay = None;
            self.uses.clear();
            self.binding_lines.iter_mut().for_each(|lines| lines.clear());
        }
        self.note_line(rank, line);
        self.group.rank = self.group.rank.min(rank);
        self.group.of_delay.name(rank);
        self.group.of_rate.name(rank);
    }

    #[inline]
    fn rule(&mut self, value: &[u8], allow: bool, line: u32) {
        self.group.has_rules = true;
        if !self.applies(self.group.rank) {
            return;
        }
        self.note_line(self.group.rank, line);
        self.rules.add(value, allow, line, self.dialect);
        if allow
            && self.dialect == Dialect::Google
            && let Some(slash) = memchr::memrchr(b'/', value)
            && value[slash..].starts_with(b"/index.htm")
        {
            self.rules.add(&[&value[..=slash], b"$"].concat(), true, line, self.dialect);
        }
    }

    fn delay(
        &mut self,
        delay: Option<Duration>,
        line: u32,
        whose: for<'g> fn(&'g mut Group<'a>) -> &'g mut Addressees,
    ) {
        let Some(delay) = delay else { return };
        let rank = whose(&mut self.group).address();
        self.note_line(rank, line);
        if self.applies(rank) && self.delay.is_none_or(|(longest, _)| delay > longest) {
            self.delay = Some((delay, line));
        }
    }

    fn end_group(&mut self) {
        let group = std::mem::take(&mut self.group);
        if self.applies(group.rank) {
            self.uses.extend(group.uses);
        }
    }

    fn finish(mut self) -> Parsed {
        for &(key, value, _) in &self.uses {
            match key {
                Key::ContentSignal => append(&mut self.extras.content_signal, value),
                Key::ContentUsage => {}
                _ => self.extras.visit_time = self.extras.visit_time.or(VisitTime::parse(value)),
            }
        }
        let lines_of = |wanted: Key, read: fn(&[u8], u32) -> Usage| {
            let mut lines = self
                .uses
                .iter()
                .filter(|(key, ..)| *key == wanted)
                .map(|&(_, value, line)| (value, line))
                .peekable();
            lines.peek().is_some().then(|| Box::new(UsageLines::new(lines, read)))
        };
        self.extras.signal_lines = lines_of(Key::ContentSignal, |uses, line| {
            Usage::of_content_signal(uses, UsageSource::ContentSignal(line))
        });
        self.extras.usage_lines = lines_of(Key::ContentUsage, |uses, line| {
            Usage::of_content_usage(uses, UsageSource::ContentUsage(line))
        });
        if self.extras.signal_lines.is_some() || self.extras.usage_lines.is_some() {
            self.extras.purposes = self.agent.purposes().to_vec();
        }
        self.extras.clean_params = self.clean_params.build();
        Parsed { matcher: self.rules.build(), delay: self.delay, extras: self.extras }
    }
}
