//! Controllers that reach the API server through a proxy, which sees their writes and can kill them.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

/// A process that ends with its owner.
struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Controller {
    state: Arc<Mutex<State>>,
    _plain_http: Owned,
    folder: tempfile::TempDir,
}

struct State {
    command: Command,
    process: Option<Owned>,
    /// Each as `METHOD PATH`.
    writes: Vec<String>,
    /// While the controller is being killed: the writes that it has been killed after.
    fatal: Option<HashSet<String>>,
    kills: usize,
}

impl State {
    fn restart(&mut self) {
        self.process = None;
        self.process = Some(Owned(self.command.spawn().expect("keelson starts")));
    }

    /// A write that is merely repeated after a kill is let through, or nothing would ever end. The
    /// record is the exception: each write of it is progress.
    fn is_fatal(&mut self, write: &str, body: &[u8]) -> bool {
        let Some(fatal) = self.fatal.as_mut() else {
            return false;
        };
        let name = serde_json::from_slice::<Value>(body).unwrap_or_default()["metadata"]["name"]
            .to_string();
        let is_incidental =
            ["/events", "dryRun=", "/packagemanifests"].iter().any(|part| write.contains(part));
        !is_incidental
            && (write.contains("/keelson-install-") || fatal.insert(format!("{write} {name}")))
    }
}

impl Controller {
    pub fn start(cluster: &Cluster, flags: &[&str]) -> Self {
        let mut kubectl = cluster.command("kubectl");
        let mut plain_http = Owned(
            kubectl
                .args(["proxy", "--port=0"])
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .expect("kubectl starts"),
        );
        let mut greeting = String::new();
        BufReader::new(plain_http.0.stdout.as_mut().expect("it is piped"))
            .read_line(&mut greeting)
            .expect("kubectl speaks");
        let upstream = greeting.split_whitespace().last().expect("it names its address").to_owned();

        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let folder = tempfile::tempdir().expect("there is room");
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr().expect("it is bound"))}}],
        });
        let path = folder.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string()).expect("there is room");
        let mut command = cluster.keelson();
        command.args(["controller", "--listen=127.0.0.1:0", "--kubeconfig"]).arg(path).args(flags);
        command.stderr(std::fs::File::create(folder.path().join("log")).expect("there is room"));

        let mut state = State { command, process: None, writes: Vec::new(), fatal: None, kills: 0 };
        state.restart();
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, upstream) = (shared.clone(), upstream.clone());
                std::thread::spawn(move || relay(client, &upstream, &state));
            }
        });
        Self { state, _plain_http: plain_http, folder }
    }

    /// From now on it is killed after each write, before it learns the answer, and started again.
    pub fn kill_after_each_write(&self) {
        self.state.lock().fatal = Some(HashSet::new());
    }

    pub fn kills(&self) -> usize {
        self.state.lock().kills
    }

    pub fn writes(&self) -> Vec<String> {
        self.state.lock().writes.clone()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub fn signal(&self, name: &str) {
        let id = self.state.lock().process.as_ref().expect("it runs").0.id();
        Command::new("sh").args(["-c", &format!("kill -s {name} {id}")]).run();
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.state.lock().process.as_mut()?.0.try_wait().ok()??.code()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        (state.fatal, state.process) = (None, None);
        if std::thread::panicking() {
            eprintln!("{}\n{}", state.writes.join("\n"), self.log());
        }
    }
}

/// One request a connection.
fn relay(mut client: TcpStream, upstream: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let mut head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or_default()];
    reader.read_exact(&mut body)?;
    let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
        return Ok(());
    };
    let write = Some(request.to_owned()).filter(|request| !request.starts_with("GET "));
    head.push("Connection: close\r\n\r\n".into());
    // Held throughout a write, so that no other gets through between it and the kill.
    let writing = write.map(|write| (write, state.lock()));
    let mut server = TcpStream::connect(upstream)?;
    server.write_all(&[head.join("\r\n").as_bytes(), &body].concat())?;
    let Some((write, mut state)) = writing else {
        std::thread::spawn({
            // A watch ends when its client is gone.
            let server = server.try_clone()?;
            move || {
                io::copy(&mut reader, &mut io::sink())
                    .and_then(|_| server.shutdown(std::net::Shutdown::Both))
            }
        });
        io::copy(&mut server, &mut client)?;
        return client.shutdown(std::net::Shutdown::Both);
    };
    let mut answer = Vec::new();
    server.read_to_end(&mut answer)?;
    state.writes.push(write.clone());
    if state.is_fatal(&write, &body) {
        state.kills += 1;
        state.restart();
        return Ok(());
    }
    client.write_all(&answer)
}
