//! `frontier robots`.

use crate::rig::*;

#[test]
fn check_names_the_deciding_line_and_judges_the_rest_of_a_list_with_a_bad_url() {
    let rig = Rig::new();
    rig.write("robots.txt", "User-agent: *\r\nDisallow: /a\t# \x1b[2J\r\n");
    let ran = rig
        .pipe("robots check robots.txt --agent mybot", "\u{feff}http://h.test/b/../a\r\nnonsense\r\n\r\n/b");
    assert_eq!(
        ran.out,
        "disallow\thttp://h.test/b/../a\t2\tDisallow: /a\\t# \\u{1b}[2J\nallow\t/b\t-\tno rule applies\n"
            .replace("\\t#", " #")
    );
    ran.fails(1, "line 2 of standard input");
}

#[test]
fn check_shows_where_dialects_disagree_and_what_a_draft_changes() {
    let rig = Rig::new();
    rig.write("old", "User-agent: *\nDisallow: /a\n");
    rig.write("new", "User-agent: *\nDisallow: /a\nDisallow: /*.pdf\n");
    let fields = |args, wanted: [usize; 2]| -> Vec<String> {
        rig.run(args)
            .ok()
            .out
            .lines()
            .map(|line| wanted.map(|at| line.split('\t').nth(at).unwrap()).join(" "))
            .collect()
    };
    let by_dialect =
        ["disallow all", "disallow standard", "disallow google", "disallow yandex", "allow 1994"];
    assert_eq!(fields("robots check new --agent mybot --dialect all /a /b.pdf", [0, 4]), by_dialect);
    assert_eq!(
        fields("robots check new --agent mybot --against old /a /b /b.pdf", [0, 1]),
        ["disallow /b.pdf"]
    );
}

#[test]
fn a_live_site_says_what_its_answer_means() {
    let server = Server::start(|hit, port| match (hit.host.as_str(), hit.path.as_str()) {
        ("none.test", _) => response(403, "", "Disallow: /"),
        ("down.test", _) => response(503, "", ""),
        (_, "/robots.txt") => redirect("/moved"),
        (_, "/moved") => text(format!("User-agent: *\nDisallow: /sale/\nSitemap: http://a.test:{port}/map")),
        _ => text(format!("http://a.test:{port}/sale/1\nhttp://a.test:{port}/open")),
    });
    let run = |command, host, rest| {
        Rig::new().run(&format!(
            "robots {command} {} --resolve *:{}:127.0.0.1 {rest}",
            server.url(host, "/"),
            server.port
        ))
    };
    for (host, verdict, meaning) in [
        ("a.test", "disallow", "rules apply"),
        ("none.test", "allow", "no rules"),
        ("down.test", "disallow", "embargo"),
    ] {
        let ran = run("check", host, "/sale/1").ok();
        assert!(ran.out.starts_with(verdict) && ran.err.contains(meaning), "{ran:?}");
    }
    assert_eq!(server.pages(), ["a.test/moved"]);
    let findings = run("lint", "a.test", "--json").json().remove(0);
    assert!(
        findings[0]["line"] == 2 && findings[0]["message"].as_str().unwrap().contains("/sale/1"),
        "{findings}"
    );
}

#[test]
fn lint_shows_excerpts_and_exits_with_1_only_for_an_error() {
    let rig = Rig::new();
    rig.write("clean", "User-agent: *\nDisallow: /cart/\n");
    rig.write("page", "<!DOCTYPE html>\n<html>");
    assert_eq!(rig.run("robots lint clean --json").ok().out, "[]\n");
    let ran = rig.run("robots lint page");
    assert!(
        ran.code == Some(1) && ran.out.contains("--> page:1") && ran.out.contains("1 | <!DOCTYPE html>"),
        "{ran:?}"
    );
}
