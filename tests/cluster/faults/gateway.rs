//! A proxy in front of the API server, which sees each request and can upset it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

/// A process that ends with its owner.
pub struct Owned(pub Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What becomes of a request in place of reaching the API server.
#[derive(Clone, Copy, PartialEq)]
pub enum Upset {
    /// No answer comes.
    Silence,
    /// The answer is 429.
    Throttle,
}

/// Sees each write and its body once the server has taken it, and says whether to pass on the answer.
type Witness = Box<dyn FnMut(&str, &[u8]) -> bool + Send>;

pub struct Gateway {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _plain_http: Owned,
}

/// Requests are held as `METHOD PATH`.
struct State {
    witness: Witness,
    passed: Vec<String>,
    turned_away: Vec<String>,
    upset: Option<(String, Upset)>,
    /// A watch from before this resource version has expired.
    compacted: u64,
    /// Watches, and requests that are being left without an answer.
    open: Vec<(String, TcpStream)>,
}

impl Gateway {
    pub fn start(cluster: &Cluster, witness: Witness) -> Self {
        let mut kubectl = cluster.command("kubectl");
        kubectl.args(["proxy", "--port=0"]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut plain_http = Owned(kubectl.spawn().expect("kubectl starts"));
        let mut greeting = String::new();
        BufReader::new(plain_http.0.stdout.as_mut().expect("it is piped"))
            .read_line(&mut greeting)
            .expect("kubectl speaks");
        let upstream = greeting.split_whitespace().last().expect("it names its address").to_owned();

        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let (passed, turned_away, open) = Default::default();
        let state = State { witness, passed, turned_away, upset: None, compacted: 0, open };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, upstream) = (shared.clone(), upstream.clone());
                std::thread::spawn(move || relay(client, &upstream, &state));
            }
        });
        Self { address, state, _plain_http: plain_http }
    }

    /// From now on, requests that contain `part` are upset. Such watches as are open break off.
    pub fn upset(&self, part: &str, upset: Upset) {
        let mut state = self.state.lock();
        state.upset = Some((part.into(), upset));
        state.turned_away.clear();
        state.break_off(part);
    }

    pub fn heal(&self) {
        let mut state = self.state.lock();
        if let Some((part, _)) = state.upset.take() {
            state.break_off(&part);
        }
    }

    /// Heals by ending the silenced watches in good order. A broken connection would count as an
    /// outage, after which the controller lists anew and does not resume.
    pub fn end_silenced_watches(&self) {
        let mut state = self.state.lock();
        state.upset = None;
        for (_, mut client) in state.open.drain(..) {
            let _ = client
                .write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
    }

    /// Watches that resume from before this state of an object get the API server's 410.
    pub fn compact(&self, latest: &Value) {
        self.state.lock().compacted = latest.revision();
    }

    /// The requests that have reached the API server.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().passed.clone()
    }

    /// Those of them that change something.
    pub fn writes(&self) -> Vec<String> {
        let mut requests = self.requests();
        requests.retain(|it| !it.starts_with("GET ") && !it.contains("dryRun="));
        requests
    }

    /// The requests that the latest upset has met.
    pub fn turned_away(&self) -> Vec<String> {
        self.state.lock().turned_away.clone()
    }
}

impl State {
    fn break_off(&mut self, part: &str) {
        for (_, client) in self.open.extract_if(.., |(request, _)| request.contains(part)) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    fn has_expired(&self, request: &str) -> bool {
        let mut parameters = request.split(['?', '&']);
        let from = parameters.find_map(|it| it.strip_prefix("resourceVersion=")?.parse().ok());
        request.contains("watch=true") && from.is_some_and(|from: u64| from < self.compacted)
    }
}

fn refusal(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

fn answer(mut client: &TcpStream, status: u16, body: Value) -> io::Result<()> {
    let head = "Connection: close\r\nContent-Type: application/json\r\nRetry-After: 1";
    write!(client, "HTTP/1.1 {status} Injected\r\n{head}\r\n\r\n{body}\n")
}

/// One request a connection.
fn relay(mut client: TcpStream, upstream: &str, shared: &Mutex<State>) -> io::Result<()> {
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
    let request = request.to_owned();
    head.push("Connection: close\r\n\r\n".into());

    // Held throughout a write, so that the witness sees it before any other gets through.
    let mut state = shared.lock();
    if let Some((_, upset)) = state.upset.clone().filter(|(part, _)| request.contains(part)) {
        state.turned_away.push(request.clone());
        if upset == Upset::Throttle {
            return answer(&client, 429, refusal(429, "TooManyRequests"));
        }
        state.open.push((request, client));
        return Ok(());
    }
    if state.has_expired(&request) {
        return answer(&client, 200, json!({"type": "ERROR", "object": refusal(410, "Expired")}));
    }
    let mut server = TcpStream::connect(upstream)?;
    server.write_all(&[head.join("\r\n").as_bytes(), &body].concat())?;
    state.passed.push(request.clone());
    if !request.starts_with("GET ") {
        let mut answer = Vec::new();
        server.read_to_end(&mut answer)?;
        return if (state.witness)(&request, &body) { client.write_all(&answer) } else { Ok(()) };
    }
    let peer = client.peer_addr()?;
    state.open.extend(request.contains("watch=true").then_some((request, client.try_clone()?)));
    drop(state);
    // A watch ends when its client is gone.
    let watched = server.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut reader, &mut io::sink());
        watched.shutdown(Shutdown::Both)
    });
    let _ = io::copy(&mut server, &mut client);
    shared.lock().open.retain(|(_, open)| open.peer_addr().is_ok_and(|other| other != peer));
    client.shutdown(Shutdown::Both)
}
