//! Outputs that are rotated under a running crawl.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;

use crate::rig::*;

/// The last parts of the URLs in a file, every line of which must be whole.
fn paths(rig: &Rig, name: &str) -> Vec<String> {
    let url = |line: &str| serde_json::from_str::<Value>(line).unwrap()["url"].as_str().unwrap().to_owned();
    rig.read(name).lines().map(|line| url(line).rsplit('/').next().unwrap().to_owned()).collect()
}

fn fetch(rig: &Rig, server: &Server, path: &str, files: &[&str]) {
    rig.pipe("add", &server.url("a.test", &format!("/{path}"))).ok();
    wait_until("its lines are written", || {
        files.iter().all(|name| rig.read(name).contains(&format!("/{path}\"")))
    });
}

fn service(server: &Server) -> String {
    format!("{} {}", server.crawl().replace("10s", "forever"), server.url("a.test", "/first"))
}

#[test]
fn lines_go_on_at_their_path_after_a_rename_a_deletion_or_a_truncation() {
    let (server, rig, files) = (Server::start(|_, _| text("")), Rig::new(), ["pages", "log"]);
    let running = rig.spawn(&format!("{} --output pages --request-log log", service(&server)));
    wait_until("it runs", || rig.read("pages").contains("first"));
    type Rotate = fn(&std::path::Path) -> std::io::Result<()>;
    let rotations: [(&str, Rotate); 3] = [
        ("renamed", |path| fs::rename(path, path.with_extension("1"))),
        ("deleted", |path| fs::remove_file(path)),
        ("truncated", |path| File::create(path).map(drop)),
    ];
    for (name, rotate) in rotations {
        files.iter().for_each(|file| rotate(&rig.0.path().join(file)).unwrap());
        fetch(&rig, &server, name, &files);
        assert_eq!([paths(&rig, "pages"), paths(&rig, "log")], [[name], [name]]);
    }
    assert_eq!((paths(&rig, "pages.1"), paths(&rig, "log.1").len()), (vec!["first".into()], 2));

    files.iter().for_each(|file| fs::remove_file(rig.0.path().join(file)).unwrap());
    running.signal("HUP");
    wait_until("both are reopened", || files.iter().all(|file| rig.0.path().join(file).exists()));
    fetch(&rig, &server, "last", &files);
    running.signal("TERM");
    running.wait().ok();
}

#[test]
fn a_redirected_output_that_is_truncated_gets_no_hole() {
    let (server, rig) = (Server::start(|_, _| text("")), Rig::new());
    let path = rig.0.path().join("pages");
    let _running =
        Running(Some(rig.command(&service(&server)).stdout(File::create(&path).unwrap()).spawn().unwrap()));
    wait_until("it runs", || rig.read("pages").contains("first"));
    File::create(&path).unwrap();
    fetch(&rig, &server, "second", &["pages"]);
    assert_eq!(paths(&rig, "pages"), ["second"]);
}

#[test]
#[cfg(target_os = "linux")]
fn closing_its_terminal_stops_the_crawl_cleanly() {
    let (server, rig) = (Server::start(|_, _| text("")), Rig::new());
    // util-linux's `script` gives the command a terminal, which closes when `script` is killed.
    let inner =
        format!("set -f; exec {} {} --output pages 2>said", env!("CARGO_BIN_EXE_frontier"), service(&server));
    let mut script = Command::new("script");
    script.args(["--quiet", "--command", &inner, "/dev/null"]).current_dir(&rig.0).env_clear();
    let terminal = Running(Some(script.stdin(std::process::Stdio::piped()).spawn().unwrap()));
    wait_until("it runs", || rig.read("pages").contains("first"));
    drop(terminal);
    wait_until("it has stopped", || rig.read("said").contains("whole crawl: 1 done"));
}
