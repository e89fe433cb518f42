//! The settings file, and that the options are those of the manual.

use crate::rig::*;

fn headers_sent(server: &Server, host: &str, header: &str) -> Vec<bool> {
    server.hits().iter().filter(|hit| hit.host == host).map(|hit| hit.head.contains(header)).collect()
}

#[test]
fn a_site_has_its_own_settings_and_its_secret_stays_with_it() {
    let server = Server::start(|hit, port| match &*hit.path {
        "/" => page(&["/cart", "/away", "/deep"]),
        "/away" => redirect(&format!("http://other.test:{port}/moved")),
        "/deep" => page(&["/deeper"]),
        _ => text(""),
    });
    let (rig, [shop, other]) =
        (Rig::new(), ["www.shop.test", "other.test"].map(|host| server.url(host, "/")));
    std::fs::create_dir(rig.0.path().join("etc")).unwrap();
    let file = format!(
        "\u{feff}urls = ['{shop}', '{other}']\r\nMax_Depth = 1\r\noutput = 'pages'\r\ncontact = '${{TOKEN}}@a.test'\r\n\r\n\
     [site.'Shop.test']\r\ndelay = '50ms'\r\nmax-depth = 2\r\nexclude = ['/cart']\r\nheader = ['Authorization: Bearer ${{TOKEN}}']\r\n"
    );
    rig.write("etc/crawl.toml", file);
    let run = |args: &str| {
        Ran::from(rig.command(&format!("{} {args}", server.crawl())).env("TOKEN", "sesame").output().unwrap())
            .ok()
    };
    run("--config etc/crawl.toml --max-pages 1");
    let resumed = run("");

    let pages = server.pages().join(" ");
    assert!(pages.contains("other.test/cart") && !pages.contains("shop.test/cart"), "{pages}");
    assert!(pages.contains("shop.test/deeper") && !pages.contains("other.test/deeper"), "{pages}");
    assert!(!headers_sent(&server, "www.shop.test", "bearer sesame").contains(&false));
    assert!(!headers_sent(&server, "other.test", "bearer").contains(&true));
    assert!(resumed.out.is_empty() && rig.read("etc/pages").lines().count() == server.pages().len());
    assert_eq!(rig.run(&format!("explain {shop} --json")).ok().json()[0]["host"]["delay_source"], "site");
    // With the file dropped, nothing that it had from the environment is left to take over.
    assert!(!run("--no-config").err.contains("contact"));
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    let rig = Rig::new();
    for (text, said) in [
        ("\n\nmax-dept = 2", "line 3: there is no key \"max-dept\" here; the nearest is \"max-depth\""),
        ("[site.'a.test']\ndely = 2", "line 2: there is no key \"dely\" here; the nearest is \"delay\""),
        ("\ndelay = 'soon'", "line 2: the value of delay is wrong: write a duration"),
        ("scope = 'wide'", "one of host, domain, prefix, any"),
        ("exclude = [\n'a',\n'(']", "line 3: the value of exclude"),
        ("body = 'yes'", "true or false"),
        ("header = 'A: ${UNSET}'", "UNSET is not set"),
        ("agent = '${HOME}'", "saved with the crawl"),
        ("[site.a.test]\ndelay = 1", "in quotes"),
        ("delay = 1\ndelay = 2", "line 2"),
    ] {
        rig.write("crawl.toml", text);
        rig.run("crawl --config crawl.toml").fails(2, said);
    }
    assert!(!rig.0.path().join("frontier-state").exists());
}

#[test]
fn the_manual_has_every_flag_with_its_default_and_no_other() {
    let (rig, manual) = (
        Rig::new(),
        ["commands", "proxy"]
            .map(|page| std::fs::read_to_string(format!("../../docs/{page}.md")).unwrap())
            .concat(),
    );
    let help = ["crawl -h", "proxy -h", "robots check -h"].map(|command| rig.run(command).ok().out).concat();
    let flags = |text: &str| -> Vec<String> {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '-');
        words
            .filter(|word| word.starts_with("--") && word.contains(char::is_alphabetic))
            .map(Into::into)
            .collect()
    };
    let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| `-")).collect();
    let listed = flags(&rows.iter().map(|row| row.split('|').nth(1).unwrap()).collect::<String>());
    assert!(listed.len() > 50 && listed.iter().all(|flag| flags(&help).contains(flag)));
    for entry in help.split("\n  ").collect::<Vec<_>>().join("\n").split("\n    --").skip(1) {
        let flag = format!("--{}", entry.split_whitespace().next().unwrap());
        assert!(listed.contains(&flag) || flag.starts_with("--no-"), "{flag}");
        let default = entry
            .split("\n-")
            .next()
            .unwrap()
            .split_once("[default: ")
            .and_then(|(_, rest)| rest.split_once(']'));
        if let Some((default, _)) = default.filter(|(default, _)| !default.contains(char::is_whitespace)) {
            assert!(rows.iter().any(|row| row.contains(&flag) && row.contains(default)), "{flag} {default}");
        }
    }
}
