//! The command as a stage of a pipeline: rows, lists, steering, watching and the request log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::rig::{Rig, Server, page, redirect, response, text, wait_until};

/// A site with a path for every end that a row can have.
pub(crate) fn site_of_all_ends() -> Server {
    Server::start(|hit, port| match &*hit.path {
        "/robots.txt" => text("User-agent: *\nDisallow: /no"),
        "/far" => redirect(&format!("http://b.test:{port}/near")),
        "/near" => redirect("/end"),
        "/to-ok" => redirect(&format!("http://a.test:{port}/ok")),
        "/to-no" => redirect("/no/2"),
        "/loop" => redirect("/loop"),
        "/down" => response(503, "Retry-After: 0\r\n", ""),
        path if path.starts_with("/endless") => redirect(&format!("{path}x")),
        _ => response(
            200,
            "Content-Type: text/html\r\nSet-Cookie: a=secret\r\nX-A: 1\r\nX-A: 2\r\n",
            "<title>Hello</title>",
        ),
    })
}

/// Writes `rows.csv`, and returns the fate of each row by its id.
pub(crate) fn write_rows(rig: &Rig, server: &Server) -> BTreeMap<String, String> {
    let url = |path| server.url("a.test", path);
    let rows = [
        (url("/ok").replace("//", "//ann:secret@"), "done"),
        (url("/ok"), "duplicate"),
        (url("/far"), "done"),
        (server.url("c.test", "/to-ok"), "duplicate"),
        (url("/to-no"), "denied"),
        (url("/no"), "denied"),
        (url("/loop"), "done"),
        (url("/endless"), "refused"),
        (url("/down"), "failed"),
        ("http://127.0.0.1:1/private".into(), "failed"),
        ("ftp://ann:secret@a.test/".into(), "refused"),
        (String::new(), "refused"),
    ];
    let lines = rows.iter().enumerate().map(|(id, (url, _))| format!("{id},{url}\n"));
    rig.write("rows.csv", "id,URL\n".to_owned() + &lines.collect::<String>());
    rows.iter().enumerate().map(|(id, (_, fate))| (id.to_string(), (*fate).to_owned())).collect()
}

/// The fate of each row by its id. None may come twice.
pub(crate) fn fates_of_rows(lines: &[Value]) -> BTreeMap<String, String> {
    let mut fates = BTreeMap::new();
    for line in lines.iter().filter(|line| line["input"].is_object()) {
        let [id, fate] =
            [&line["input"]["id"], &line["fate"]].map(|value| value.as_str().unwrap().to_owned());
        assert_eq!(fates.insert(id, fate), None, "{line}");
    }
    fates
}

#[test]
fn each_row_comes_back_in_one_line_over_any_number_of_runs() {
    let (rig, server) = (Rig::new(), site_of_all_ends());
    let fates = write_rows(&rig, &server);
    let added = rig.run("add rows.csv");
    assert!(
        added.err.contains("started a new crawl")
            && added.err.contains("line 13 of \"rows.csv\": it has no URL"),
        "{added:?}"
    );
    let (crawl, mut lines) =
        (format!("{} --seeds rows.csv --max-depth 0 --fail-if-incomplete", server.crawl()), Vec::new());
    let first = rig.run(&format!("{crawl} --max-pages 3"));
    assert_eq!(first.code, Some(3));
    for ran in [first, rig.run(&crawl).ok()] {
        assert!(!ran.out.contains("secret") && !ran.err.contains("secret"));
        lines.extend(ran.json());
    }
    assert_eq!(fates_of_rows(&lines), fates);
    assert_eq!(rig.run(&crawl).ok().out, "");

    let row = |id: &str| lines.iter().find(|line| line["input"]["id"] == id).unwrap();
    assert_eq!((&row("0")["title"], &row("0")["headers"]["x-a"]), (&json!("Hello"), &json!("1, 2")));
    assert!(row("0")["elapsed"].as_f64().unwrap() > 0.0);
    assert_eq!(row("2")["url"], server.url("b.test", "/end"));
    assert_eq!(row("3")["duplicate_of"], server.url("a.test", "/ok"));
    assert_eq!((&row("8")["status"], &row("8")["last_status"]), (&Value::Null, &json!(503)));

    assert_eq!(rig.run("list --fate Failed --host a.test").ok().out, server.url("a.test", "/down\n"));
    assert_eq!(
        rig.run("list --fate denied --json")
            .ok()
            .json()
            .iter()
            .filter(|line| line["fate"] == "denied")
            .count(),
        2
    );
    let explained = &rig.run(&format!("explain --json {}", server.url("a.test", "/no"))).ok().json()[0];
    assert_eq!((&explained["rule"], &explained["host"]["denied"]), (&json!("Disallow: /no"), &json!(2)));
    assert_eq!(rig.run("host a.test --delay 3 --json").ok().json()[0]["delay_source"], "operator");
}

#[test]
fn an_exclusion_sets_links_aside_while_the_crawl_runs_and_lifting_it_brings_them_back() {
    let links: Vec<_> = (0..50).map(|number| format!("/trap/{number}")).collect();
    let (rig, server) = (Rig::new(), Server::start(move |_, _| page(&links)));
    let crawl = format!("{} {}", server.crawl(), server.url("a.test", "/trap/seed"));
    rig.run(&format!("{crawl} --max-pages 1 --exclude old")).ok();
    rig.run("host a.test --pause").ok();
    let running = rig.spawn(&format!("{} -o lines", crawl.replace("10s", "forever")));
    wait_until("it runs", || rig.0.path().join("frontier-state/control/socket").exists());
    rig.pipe("add", &format!("url\n{}\n", server.url("a.test", "/trap/row"))).ok();

    assert!(rig.run("scope --exclude /trap/").ok().out.contains("dropped     --exclude 'old'"));
    assert_eq!(rig.run("list --fate set-aside").ok().out.lines().count(), 50);
    assert!(
        rig.run(&format!("explain {}", server.url("a.test", "/trap/7")))
            .out
            .contains("excluded by a pattern")
    );
    rig.run("scope --exclude (").fails(2, "no regular expression");
    rig.run("host a.test --resume").ok();
    let lines = || std::fs::read_to_string(rig.0.path().join("lines")).unwrap();
    wait_until("each has a line", || lines().lines().count() == 51);
    running.signal("TERM");
    running.wait().ok();
    assert_eq!((server.pages().len(), lines().matches(r#""fate":"set_aside""#).count()), (2, 50));

    assert_eq!(rig.run("scope --no-exclude --include 7$ --json").ok().json()[0]["exclude"], json!([]));
    let status = &rig.run("status --json").json()[0];
    assert_eq!((&status["queued"], &status["failed"]), (&json!(5), &json!(0)));
    let last = rig.run(&format!("{crawl} --include trap --output -")).ok();
    assert!(last.err.contains("--include '7$' is dropped") && last.json().len() == 1 + 50, "{last:?}");
}

#[test]
fn rows_that_keep_the_scope_are_fetched_and_lead_nowhere() {
    let (rig, server) = (Rig::new(), Server::start(|_, _| page(&["/next"])));
    rig.pipe("add", &server.url("a.test", "/")).ok();
    assert_eq!(rig.pipe("add --keep-scope", &server.url("b.test", "/")).ok().err, "");
    rig.run(&server.crawl()).ok();
    assert_eq!(server.pages(), ["a.test/", "a.test/next", "b.test/"]);
}

#[test]
fn a_revisit_says_what_has_changed_and_a_304_keeps_what_the_page_said() {
    let round = Arc::new(AtomicUsize::new(0));
    let now = round.clone();
    let server = Server::start(move |hit, _| match (&*hit.path, now.load(Relaxed)) {
        ("/tagged", _) if hit.head.contains("if-none-match") => response(304, "", ""),
        ("/tagged", _) => {
            response(200, "Content-Type: text/html\r\nETag: \"1\"\r\n", "<meta name=robots content=noindex>")
        }
        ("/busy", round) => text(round.to_string()),
        ("/goes", 1) => response(404, "", ""),
        ("/fails", 1) => response(503, "Retry-After: 0\r\n", ""),
        _ => text(""),
    });
    let (rig, paths) = (Rig::new(), ["/tagged", "/still", "/busy", "/goes", "/fails"]);
    let crawl = server.crawl().replace("10s", "0")
        + " --revisit 2s "
        + &paths.map(|path| server.url("a.test", path)).join(" ");
    let rounds = [0, 1, 2].map(|number| {
        round.store(number, Relaxed);
        std::thread::sleep(std::time::Duration::from_millis(if number == 0 { 0 } else { 2100 }));
        let ran = rig.run(&format!("{crawl} --max-pages 5")).ok();
        paths.map(|path| ran.line(path))
    });
    let changes =
        rounds.each_ref().map(|lines| lines.each_ref().map(|line| line["change"].as_str().unwrap_or("-")));
    assert_eq!(
        changes,
        [["new"; 5], ["same", "same", "changed", "gone", "-"], ["same", "same", "changed", "new", "same"]]
    );
    let (first, last) = (&rounds[0][0], &rounds[2][0]);
    assert_eq!(
        (&last["status"], &last["noindex"], &last["digest"], &last["size"]),
        (&json!(304), &json!(true), &first["digest"], &Value::Null)
    );
    rig.run("crawl a.test --revisit 2h..1h").fails(2, "a range of revisits");
}

#[test]
fn the_request_log_has_every_request_that_the_server_saw() {
    let server = Server::start(|hit, _| match &*hit.path {
        "/robots.txt" => text("User-agent: *\nCrawl-delay: 0.05"),
        "/" => page(&["/down"]),
        _ => response(503, "Retry-After: 0.1\r\n", "busy"),
    });
    let rig = Rig::new();
    rig.run(&format!("{} {} --request-log log", server.crawl(), server.url("a.test", "/"))).ok();
    let log = std::fs::read_to_string(rig.0.path().join("log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let urls: Vec<_> = server.hits().iter().map(|hit| json!(server.url("a.test", &hit.path))).collect();
    assert_eq!((lines.iter().map(|line| line["url"].clone()).collect::<Vec<_>>(), urls.len()), (urls, 6));
    let fields = ["status", "bytes", "delay", "delay_source", "delay_line", "retry_after"]
        .map(|name| lines[5][name].clone());
    assert_eq!(json!(fields), json!([503, 4, 0.05, "robots", 2, 0.1]));

    assert!(
        rig.run("report log -o report.html").ok().err.contains("6 requests, each after its host's delay")
    );
    rig.write("hasty", log.replace("\"delay\":0.05", "\"delay\":500"));
    assert!(rig.run("report hasty --host a.test").ok().out.contains("5 breaches"));
    rig.run("report log -o log").fails(2, "overwrite");
    rig.run("report missing").fails(1, "\"missing\"");
}

#[test]
fn a_run_ends_when_its_time_is_up_and_an_error_names_its_path() {
    let (rig, server) = (Rig::new(), Server::start(|hit, _| page(&[format!("{}x", hit.path)])));
    let crawl =
        format!("{} {}", server.crawl().replace("--delay 0", "--delay 100ms"), server.url("a.test", "/"));
    rig.run(&format!("{crawl} --max-time 1s --fail-if-incomplete"))
        .fails(3, "run the same command to resume");
    if cfg!(target_os = "linux") {
        rig.run(&format!("{crawl} -o /dev/full")).fails(1, "\"/dev/full\": No space left");
        rig.run(&format!("{crawl} --request-log /dev/full")).fails(1, "\"/dev/full\": No space left");
    }
}
