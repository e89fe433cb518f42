#![no_main]

use robots_policy::{Agent, PageDirectives};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let agent = Agent::new("a").unwrap();
    let mut once = PageDirectives::default();
    once.read_header(&agent, text);
    let mut twice = once.clone();
    twice.read_meta(&agent, "robots", text);
    assert_eq!(once, twice);
});
