//! The indexed matcher against a naive one.

use robots_policy::{Agent, Rules};

/// Tries every way of matching, by dynamic programming.
fn naive_match(rule: &str, path: &str) -> bool {
    let (rule, anchored) = rule.strip_suffix('$').map_or((rule, false), |body| (body, true));
    let mut reachable: Vec<bool> = (0..=path.len()).map(|at| at == 0).collect();
    for byte in rule.bytes() {
        reachable = (0..=path.len())
            .map(|at| match byte {
                b'*' => reachable[..=at].contains(&true),
                _ => at > 0 && reachable[at - 1] && path.as_bytes()[at - 1] == byte,
            })
            .collect();
    }
    if anchored { reachable[path.len()] } else { reachable.contains(&true) }
}

#[test]
fn the_matcher_agrees_with_a_naive_one() {
    let agent = Agent::new("bot").unwrap();
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut word = |alphabet: &[u8], longest: usize| -> String {
            (0..random.usize(..=longest))
                .map(|_| char::from(alphabet[random.usize(..alphabet.len())]))
                .collect()
        };
        // Large files reach the pair index, and long paths the bit sets.
        let (count, longest, paths) =
            [(6, 8, 40), (30, 12, 40), (400, 14, 6), (400, 400, 1)][seed as usize % 4];
        let rules: Vec<(bool, String)> = (0..count)
            .map(|_| {
                (
                    word(b"x", 1).is_empty(),
                    format!("{}{}", ["/", "/", "*"][word(b"x", 2).len()], word(b"aab/?**$", 11)),
                )
            })
            .collect();
        let lines = rules
            .iter()
            .map(|(allow, rule)| format!("\n{}: {rule}", if *allow { "Allow" } else { "Disallow" }));
        let parsed = Rules::parse(format!("User-agent: *{}", lines.collect::<String>()).as_bytes(), &agent);
        for _ in 0..paths {
            let path = format!("/{}", word(b"aaab/?$*", longest));
            let best = (rules.iter().zip(2_u32..))
                .filter(|((_, rule), _)| naive_match(rule, &path))
                .max_by_key(|((allow, rule), line)| (rule.len(), *allow, std::cmp::Reverse(*line)));
            let verdict = parsed.check(&path);
            let expected = best.map_or((true, None), |((allow, _), line)| (*allow, Some(line)));
            assert_eq!((verdict.is_allowed(), verdict.line()), expected, "seed {seed}, {path}");
        }
    }
}

#[test]
fn a_hostile_file_costs_a_bounded_number_of_steps() {
    let rules = format!("User-agent: *\n{}", format!("Disallow:/*{}b\n", "a".repeat(60)).repeat(7000));
    let verdict =
        Rules::parse(rules.as_bytes(), &Agent::new("bot").unwrap()).check(format!("/ab{}", "a".repeat(8189)));
    assert!(verdict.is_allowed());
    assert!((1_000_000..=512_000 * 8192 / 64).contains(&verdict.cost()), "{}", verdict.cost());
}
