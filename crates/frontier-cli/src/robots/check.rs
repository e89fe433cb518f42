//! `frontier robots check`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use robots_policy::{Agent, Dialect, Purpose, Rules, Source, printable};
use url::{Origin, Position, Url};

use super::subject::{Subject, agent};
use crate::args::Check;
use crate::lists::List;
use crate::terminal::say;

const LONGEST_URL: usize = 8 * 1024;

/// One file as each of the chosen dialects reads it. There are no rules during an embargo.
struct Readings {
    rules: Vec<(Dialect, Option<Rules>)>,
    source: Source,
    shows_usage: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Judgement {
    is_allowed: bool,
    line: Option<u32>,
}

/// A URL or path that is to be judged.
struct Question {
    /// As it was given, less any credentials.
    given: String,
    /// As a client would request it.
    url: Url,
}

impl Question {
    fn new(text: &str, site: Option<&Origin>) -> Result<Self, String> {
        let is_path = text.starts_with('/');
        let url = match is_path {
            _ if text.len() > LONGEST_URL => return Err("the URL is over 8 KiB".into()),
            true => Url::parse(&format!("http://host{text}")).map_err(|error| error.to_string())?,
            false => {
                polite_crawler::parse_seed(text).map_err(|error| format!("{error}; a path starts with /"))?
            }
        };
        if let Some(site) = site.filter(|&site| !is_path && *site != url.origin()) {
            return Err(format!(
                "the rules of {} do not apply to {}",
                site.ascii_serialization(),
                url.origin().ascii_serialization()
            ));
        }
        let is_as_typed =
            is_path || text.contains("://") && url.username().is_empty() && url.password().is_none();
        let given = if is_as_typed {
            text.to_owned()
        } else {
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..])
        };
        Ok(Self { given, url })
    }
}

/// Such as `search=yes, ai-train=no`.
fn stated_uses(rules: Option<&Rules>, url: &Url) -> String {
    let usage = rules.map(|rules| rules.usage(url)).unwrap_or_default();
    let stated = |purpose| Some(format!("{purpose}={}", if usage.allows(purpose)? { "yes" } else { "no" }));
    Purpose::ALL.into_iter().filter_map(stated).reduce(|all, next| all + ", " + &next).unwrap_or("-".into())
}

impl Readings {
    fn new(subject: &Subject, agent: &Agent, dialects: &[Dialect]) -> Self {
        let read = |&dialect| (dialect, subject.file().map(|file| Rules::parse_as(file, agent, dialect)));
        Self {
            rules: dialects.iter().map(read).collect(),
            source: Source::new(subject.file().unwrap_or_default()),
            shows_usage: false,
        }
    }

    fn judge(&self, question: &Question) -> Vec<Judgement> {
        let judge = |(dialect, rules): &(Dialect, Option<Rules>)| {
            let url = if *dialect == Dialect::Google { &question.given } else { question.url.as_str() };
            let verdict = rules.as_ref().map(|rules| rules.check(url));
            Judgement {
                is_allowed: verdict.is_some_and(|it| it.is_allowed()),
                line: verdict.and_then(|it| it.line()),
            }
        };
        self.rules.iter().map(judge).collect()
    }

    fn print(&self, out: &mut impl Write, question: &Question, old: Option<&Self>) -> io::Result<()> {
        let (new, old) = (self.judge(question), old.map(|old| old.judge(question)));
        let is_listed =
            |at: &usize| old.as_ref().is_none_or(|old| old[*at].is_allowed != new[*at].is_allowed);
        let listed: Vec<usize> = (0..new.len()).filter(is_listed).collect();
        let all_agree = listed.len() == new.len() && new.iter().all(|it| it.is_allowed == new[0].is_allowed);
        for &at in &listed[..if all_agree { 1 } else { listed.len() }] {
            let Judgement { is_allowed, line } = new[at];
            write!(
                out,
                "{}\t{}\t",
                if is_allowed { "allow" } else { "disallow" },
                printable(&question.given)
            )?;
            match line {
                Some(line) => write!(out, "{line}\t{}", self.source.line(line).unwrap_or_default())?,
                None => write!(out, "-\t{}", if is_allowed { "no rule applies" } else { "embargo" })?,
            }
            if self.shows_usage {
                write!(out, "\t{}", stated_uses(self.rules[at].1.as_ref(), &question.url))?;
            }
            match new.len() {
                1 => writeln!(out)?,
                _ if all_agree => writeln!(out, "\tall")?,
                _ => writeln!(out, "\t{}", self.rules[at].0)?,
            }
        }
        Ok(())
    }
}

pub(crate) async fn check(args: Check) -> anyhow::Result<ExitCode> {
    let agent = args.purpose.iter().copied().fold(agent(&args.names)?, Agent::with_purpose);
    let dialects =
        args.dialect.to_ascii_lowercase().parse().map_or(Dialect::ALL.to_vec(), |dialect| vec![dialect]);
    let subject = Subject::read(&args.source, &args.names, &args.network, 0).await?;
    let site = if let Subject::Live(live) = &subject { Some(live.url.origin()) } else { None };
    let readings = Readings { shows_usage: args.usage, ..Readings::new(&subject, &agent, &dialects) };
    let old = match &args.against {
        Some(old) => {
            Some(Readings::new(&Subject::read(old, &args.names, &args.network, 0).await?, &agent, &dialects))
        }
        None => None,
    };

    let (mut out, mut code) = (BufWriter::new(io::stdout()), ExitCode::SUCCESS);
    for url in &args.urls {
        match Question::new(url.trim(), site.as_ref()) {
            Ok(question) => readings.print(&mut out, &question, old.as_ref())?,
            Err(why) => {
                say(why);
                code = ExitCode::FAILURE;
            }
        }
    }
    if args.urls.is_empty() {
        let mut list = List::of_lines()?;
        while let Some(polite_crawler::InputBatch::Urls(lines)) = list.next().await? {
            for line in lines {
                match line.text.map_err(String::from).and_then(|text| Question::new(&text, site.as_ref())) {
                    Ok(question) => readings.print(&mut out, &question, old.as_ref())?,
                    Err(why) => {
                        list.complain(line.number, why);
                        code = ExitCode::FAILURE;
                    }
                }
            }
            out.flush()?;
        }
    }
    out.flush()?;
    Ok(code)
}
