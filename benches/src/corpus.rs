//! Real robots.txt files, and each crate's fastest way to read them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;

/// One file, one agent, and the paths that are checked.
pub struct Case {
    /// The file as it was served.
    pub file: Vec<u8>,
    /// For crates that take only text.
    pub text: String,
    /// The crawler's name.
    pub agent: robots_policy::Agent,
    /// Each starts with `/`.
    pub paths: Vec<String>,
}

/// Reads the files in `folder`, each with its first case in the `real-cases.jsonl` beside the folder.
pub fn load(folder: &Path) -> anyhow::Result<Vec<Case>> {
    let cases = folder.join("../real-cases.jsonl");
    let mut by_file = BTreeMap::new();
    for line in std::fs::read_to_string(&cases).with_context(|| format!("{cases:?} cannot be read"))?.lines()
    {
        let case: serde_json::Value = serde_json::from_str(line)?;
        let field = |name| case[name].as_str().context("a case lacks a field");
        if !by_file.contains_key(field("file")?) {
            let file = std::fs::read(folder.join(field("file")?))?;
            let (text, agent) =
                (String::from_utf8_lossy(&file).into_owned(), robots_policy::Agent::new(field("agent")?)?);
            by_file.insert(
                field("file")?.to_owned(),
                Case { file, text, agent, paths: serde_json::from_value(case["paths"].clone())? },
            );
        }
    }
    // A file that some crate refuses is left out for all.
    Ok(by_file
        .into_values()
        .filter(|case| !case.paths.is_empty() && texting_robots::Robot::parse(case).is_some())
        .collect())
}

/// A crate's reading of one file.
pub trait Matcher<'a>: Sized {
    /// The crate.
    const NAME: &'static str;

    /// Does all that can be done once for a file.
    fn parse(case: &'a Case) -> Option<Self>;

    /// Judges a path.
    fn allows(&self, path: &str) -> bool;
}

impl Matcher<'_> for robots_policy::Rules {
    const NAME: &'static str = "robots-policy";

    fn parse(case: &Case) -> Option<Self> {
        Some(Self::parse(&case.file, &case.agent))
    }

    fn allows(&self, path: &str) -> bool {
        self.check(path).is_allowed()
    }
}

impl Matcher<'_> for texting_robots::Robot {
    const NAME: &'static str = "texting_robots";

    fn parse(case: &Case) -> Option<Self> {
        Self::new(case.agent.name(), &case.file).ok()
    }

    fn allows(&self, path: &str) -> bool {
        self.allowed(path)
    }
}

impl Matcher<'_> for robotxt::Robots {
    const NAME: &'static str = "robotxt";

    fn parse(case: &Case) -> Option<Self> {
        Some(Self::parse(&case.file, case.agent.name()))
    }

    fn allows(&self, path: &str) -> bool {
        self.is_allowed(path)
    }
}

/// robotstxt compiles nothing, and reads the file again for each URL.
pub struct Robotstxt<'a>(&'a Case);

impl<'a> Matcher<'a> for Robotstxt<'a> {
    const NAME: &'static str = "robotstxt";

    fn parse(case: &'a Case) -> Option<Self> {
        Some(Self(case))
    }

    fn allows(&self, path: &str) -> bool {
        robotstxt::DefaultMatcher::default().one_agent_allowed_by_robots(
            &self.0.text,
            self.0.agent.name(),
            path,
        )
    }
}
