//! A scripted HTTP server, and running the binary against it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

#[derive(Clone, Debug)]
pub(crate) struct Hit {
    pub(crate) host: String,
    pub(crate) path: String,
    /// The whole head, in lower case.
    pub(crate) head: String,
    pub(crate) at: Instant,
}

/// Serves every host name on one port, and closes the connection after an answer that is empty or says so.
pub(crate) struct Server {
    pub(crate) port: u16,
    hits: Arc<Mutex<Vec<Hit>>>,
}

pub(crate) fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

pub(crate) fn text(body: impl AsRef<[u8]>) -> Vec<u8> {
    response(200, "Content-Type: text/plain\r\n", body)
}

pub(crate) fn page(links: &[impl AsRef<str>]) -> Vec<u8> {
    response(
        200,
        "Content-Type: text/html\r\n",
        links.iter().map(|link| format!("<a href='{}'></a>", link.as_ref())).collect::<String>(),
    )
}

pub(crate) fn redirect(to: &str) -> Vec<u8> {
    response(302, &format!("Location: {to}\r\n"), "")
}

impl Server {
    pub(crate) fn start(answer: impl Fn(&Hit, u16) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, hits) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<Hit>>>::default());
        let log = hits.clone();
        let serve = Arc::new(move |mut stream: TcpStream| {
            let mut lines = BufReader::new(stream.try_clone().ok()?).lines().map_while(Result::ok);
            loop {
                let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
                let (path, head) =
                    (head.first()?.split(' ').nth(1)?.to_owned(), head.join("\n").to_lowercase());
                let host = head.split("\nhost: ").nth(1)?.split([':', '\n']).next()?.to_owned();
                let hit = Hit { host, path, head, at: Instant::now() };
                log.lock().unwrap().push(hit.clone());
                let bytes = answer(&hit, port);
                stream
                    .write_all(&bytes)
                    .ok()
                    .filter(|()| !bytes.is_empty() && !bytes.starts_with(b"HTTP/1.0"))?;
            }
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || -> Option<()> { serve(stream) });
            }
        });
        Self { port, hits }
    }

    pub(crate) fn hits(&self) -> Vec<Hit> {
        self.hits.lock().unwrap().clone()
    }

    /// Every request but those for robots.txt, as `host/path`, sorted.
    pub(crate) fn pages(&self) -> Vec<String> {
        let mut pages: Vec<_> = self
            .hits()
            .into_iter()
            .filter(|hit| hit.path != "/robots.txt")
            .map(|hit| hit.host + &hit.path)
            .collect();
        pages.sort();
        pages
    }

    pub(crate) fn url(&self, host: &str, path: &str) -> String {
        format!("http://{host}:{}{path}", self.port)
    }

    /// A crawl with no delay, for which every name on the server's port leads to it.
    pub(crate) fn crawl(&self) -> String {
        format!("crawl --delay 0 --max-wait 10s --resolve *:{}:127.0.0.1", self.port)
    }
}

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(90), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A working folder, in which the default state lies.
pub(crate) struct Rig(pub(crate) TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// A process that is killed if the test fails.
pub(crate) struct Running(pub(crate) Option<Child>);

impl Rig {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `args` are split at spaces. The environment is empty, so that no proxy variable applies.
    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_frontier"));
        command.args(args.split_whitespace()).current_dir(&self.0).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, args: &str) -> Running {
        Running(Some(self.command(args).spawn().unwrap()))
    }

    pub(crate) fn run(&self, args: &str) -> Ran {
        self.spawn(args).wait()
    }

    pub(crate) fn pipe(&self, args: &str, input: &str) -> Ran {
        let mut running = self.spawn(args);
        running.send(input);
        running.wait()
    }

    /// Nothing, if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// All that the archive in a folder has, decompressed.
    pub(crate) fn archive(&self, folder: &str) -> Vec<u8> {
        let mut records = Vec::new();
        for entry in std::fs::read_dir(self.0.path().join(folder)).unwrap() {
            let file = std::fs::File::open(entry.unwrap().path()).unwrap();
            assert!(std::io::copy(&mut flate2::read::MultiGzDecoder::new(file), &mut records).unwrap() > 0);
        }
        records
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }
}

impl Running {
    pub(crate) fn send(&mut self, input: &str) {
        self.0.as_mut().unwrap().stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub(crate) fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub(crate) fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        Self { code: output.status.code(), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self
    }

    pub(crate) fn json(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The one line whose URL ends so.
    #[track_caller]
    pub(crate) fn line(&self, ending: &str) -> Value {
        let mut lines: Vec<_> =
            self.json().into_iter().filter(|line| line["url"].as_str().unwrap().ends_with(ending)).collect();
        assert_eq!(lines.len(), 1, "{ending} in {}", self.out);
        lines.remove(0)
    }

    #[track_caller]
    pub(crate) fn fails(&self, code: i32, last_line_has: &str) {
        assert!(
            self.code == Some(code) && self.err.lines().last().unwrap().contains(last_line_has),
            "{self:?}"
        );
    }
}
