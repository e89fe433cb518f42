//! The input's first line is a URL, and the rest a robots.txt.
#![no_main]

use robots_policy::{Agent, Dialect, Rules, Source, lint};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (url, file) = input.split_at(input.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1));
    let url = String::from_utf8_lossy(url.trim_ascii_end());
    let agent = Agent::new("a").unwrap().or("b").unwrap();
    let source = Source::new(file);
    for &dialect in Dialect::ALL {
        let rules = Rules::parse_as(file, &agent, dialect);
        let verdict = rules.check(&url);
        assert!(verdict.is_allowed() || verdict.line().is_some());
        if dialect != Dialect::Google {
            assert!(verdict.line().is_none_or(|line| source.line(line).is_some()));
        }
        if let Some(reduced) = rules.reduce(&url).url {
            assert!(reduced.len() <= url.len());
        }
    }
    for finding in lint(file) {
        assert!(!finding.message.contains(char::is_control));
    }
});
