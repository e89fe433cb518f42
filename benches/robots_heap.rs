//! The heap that each crate keeps for a file. It is a program of its own, since counting slows allocation.

use std::alloc::System;
use std::hint::black_box;

use anyhow::Context;
use frontier_benches::arguments;
use frontier_benches::corpus::{self, Case, Matcher};

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

fn measure<'a, M: Matcher<'a>>(cases: &'a [Case]) {
    let before = HEAP.allocated();
    let parsed: Vec<(Box<M>, &Case)> =
        cases.iter().filter_map(|case| Some((Box::new(M::parse(case)?), case))).collect();
    let check_all = || {
        parsed.iter().for_each(|(matcher, case)| {
            case.paths.iter().for_each(|path| _ = black_box(matcher.allows(path)))
        })
    };
    check_all();
    let kept = HEAP.allocated() - before - parsed.capacity() * size_of::<(Box<M>, &Case)>();
    let (before, checks) = (HEAP.total_allocated(), cases.iter().map(|case| case.paths.len()).sum::<usize>());
    check_all();
    let per_check = (HEAP.total_allocated() - before) as f64 / checks as f64;
    println!(
        "{:<16}{:>8} bytes kept per file{per_check:>8.1} bytes allocated per check",
        M::NAME,
        kept / parsed.len()
    );
}

fn main() -> anyhow::Result<()> {
    let cases = corpus::load(arguments().first().context("give the folder of robots.txt files")?.as_ref())?;
    measure::<robots_policy::Rules>(&cases);
    measure::<texting_robots::Robot>(&cases);
    measure::<robotxt::Robots>(&cases);
    Ok(())
}
