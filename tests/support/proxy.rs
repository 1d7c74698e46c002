//! A proxy in front of the registry that injects faults and logs requests. It serves reads only.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Cluster;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status and a registry's error body.
    Status(u16),
    /// Closes the connection without an answer.
    Disconnect,
    /// Sends all of a blob but its last bytes, and then nothing until the client gives up.
    HangInBlob,
    /// Answers one request a second late, as a distant registry would.
    SlowOnce,
}

pub struct Proxy {
    /// Its `HOST:PORT`.
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    fault: Option<(String, Fault)>,
    requests: Vec<String>,
}

impl Proxy {
    /// It serves until the process ends.
    pub fn start(cluster: &Cluster) -> Self {
        assert!(!cluster.runs_pods, "a pod cannot reach this loopback port");
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound").to_string();
        let state = Arc::<Mutex<State>>::default();
        let (shared, registry) = (state.clone(), cluster.registry.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, registry) = (shared.clone(), registry.clone());
                std::thread::spawn(move || serve(client, &registry, &state));
            }
        });
        Self { address, state }
    }

    /// From now on, only requests whose path contains `part` meet a fault. "" matches all.
    pub fn fail(&self, part: &str, fault: Fault) {
        self.state.lock().fault = Some((part.into(), fault));
    }

    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    /// All requests so far, each as `METHOD PATH`.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }
}

/// One request a connection, so that a fault takes effect at once.
fn serve(mut client: TcpStream, registry: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.to_lowercase().starts_with("connection:"))
        .collect();
    let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
        return Ok(());
    };
    let fault = {
        let mut state = state.lock();
        state.requests.push(request.into());
        state.fault.clone().filter(|(part, _)| request.contains(part))
    };
    let is_blob = request.starts_with("GET") && request.contains("/blobs/");
    match fault {
        Some((_, Fault::Disconnect)) => Ok(()),
        Some((_, Fault::Status(status))) => {
            let body = r#"{"errors":[{"code":"UNKNOWN","message":"injected fault"}]}"#;
            write!(
                client,
                "HTTP/1.1 {status} Injected\r\nConnection: close\r\n\
                 Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                body.len(),
                if request.starts_with("HEAD") { "" } else { body },
            )
        }
        Some((_, Fault::HangInBlob | Fault::SlowOnce)) | None => {
            let is_slow = matches!(fault, Some((_, Fault::SlowOnce)));
            if is_slow {
                state.lock().fault = None;
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
            head.push("Connection: close\r\n\r\n".into());
            let mut upstream = TcpStream::connect(registry)?;
            upstream.write_all(head.join("\r\n").as_bytes())?;
            if fault.is_none() || is_slow || !is_blob {
                return io::copy(&mut upstream, &mut client).map(drop);
            }
            let mut answer = Vec::new();
            upstream.read_to_end(&mut answer)?;
            client.write_all(&answer[..answer.len().saturating_sub(10)])?;
            io::copy(&mut client, &mut io::sink()).map(drop)
        }
    }
}
