//! The speed of robots-policy beside its peers, and its worst case.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Context;
use frontier_benches::corpus::{self, Case, Matcher, Robotstxt};
use frontier_benches::{arguments, median};
use robots_policy::{Agent, Rules};

/// Units a second: the median of 5 rounds, each of at least 200 ms.
fn rate(units: usize, mut pass: impl FnMut()) -> f64 {
    let round = |_| {
        let (start, mut passes) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(200) {
            pass();
            passes += 1;
        }
        (passes * units) as f64 / start.elapsed().as_secs_f64()
    };
    median((0..5).map(round).collect())
}

fn checks<'a, M: Matcher<'a>>(cases: &'a [Case]) -> f64 {
    let parsed: Vec<(M, &Case)> = cases.iter().filter_map(|case| Some((M::parse(case)?, case))).collect();
    let pass = || {
        parsed.iter().for_each(|(matcher, case)| {
            case.paths.iter().for_each(|path| _ = black_box(matcher.allows(path)))
        })
    };
    pass();
    rate(cases.iter().map(|case| case.paths.len()).sum(), pass)
}

/// `cases` are in order of size.
fn measure<'a, M: Matcher<'a>>(cases: &'a [Case]) -> [f64; 3] {
    let small = checks::<M>(&cases[..cases.partition_point(|case| case.file.len() < 10_000)]);
    let large = checks::<M>(&cases[cases.len().saturating_sub(20)..]);
    let parse = || {
        cases
            .iter()
            .for_each(|case| _ = black_box(M::parse(case).map(|matcher| matcher.allows(&case.paths[0]))))
    };
    let parsing = rate(cases.iter().map(|case| case.file.len()).sum(), parse) / 1e6;
    println!("{:<16}{small:>16.0}{large:>16.0}{parsing:>12.1}", M::NAME);
    [small, large, parsing]
}

/// Files of 500 KiB whose every rule is a wildcard that nearly matches a URL of 8 KiB.
fn worst_cases() -> anyhow::Result<()> {
    // The URL has every pair of bytes that the rules need, so that no filter spares a search.
    let (agent, url) = (Agent::new("bot")?, format!("/{}", "aab".repeat(2730)));
    let distinct = |n: usize| format!("{n:b}").replace('0', "*a").replace('1', "*b");
    let shapes: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("short", &|_| "*aaa".into()),
        ("near misses", &|n| format!("/*{}aaa{}", "aab".repeat(30), distinct(n))),
        ("long runs", &|n| format!("/*{}aaa{}", "aab".repeat(300), distinct(n))),
        ("many stars", &|n| format!("/{}{}*aaa", "*b".repeat(2000), distinct(n))),
    ];
    for (name, rule) in shapes {
        let mut file = String::from("User-agent: *\n");
        for line in (0..).map(|n| format!("Disallow:{}\n", rule(n))) {
            if file.len() + line.len() > 500 << 10 {
                break;
            }
            file += &line;
        }
        let parse = 1e3 / rate(1, || drop(black_box(Rules::parse(file.as_bytes(), &agent))));
        let rules = Rules::parse(file.as_bytes(), &agent);
        println!(
            "hostile, {name}: parse {parse:.2} ms, check {:.2} ms",
            1e3 / rate(1, || _ = black_box(rules.check(&url)))
        );
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let mut cases =
        corpus::load(arguments().first().context("give the folder of robots.txt files")?.as_ref())?;
    cases.sort_by_key(|case| case.file.len());
    println!(
        "{} files\n{:<16}{:>16}{:>16}{:>12}",
        cases.len(),
        "",
        "checks/s <10 KB",
        "20 largest",
        "parse MB/s"
    );
    let ours = measure::<Rules>(&cases);
    let peers = [
        measure::<texting_robots::Robot>(&cases),
        measure::<robotxt::Robots>(&cases),
        measure::<Robotstxt<'_>>(&cases),
    ];
    let ratio = |row: usize, among: usize| {
        ours[row] / peers[..among].iter().map(|peer| peer[row]).fold(0.0, f64::max)
    };
    println!("{:<16}{:>16.1}{:>16.1}{:>12.1}", "times the best", ratio(0, 3), ratio(1, 3), ratio(2, 2));
    worst_cases()
}
