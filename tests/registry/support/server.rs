//! Runs the CNCF distribution registry on a free port.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{TokenService, USER};

/// bcrypt of [`super::PASSWORD`], at the lowest cost.
const PASSWORD_HASH: &str = "$2b$04$a1qJSzN5gS11YICLDzd7Ve/Vf3b95NCc0Kh5.9M9J9b0xECD2.c6q";

pub enum Auth<'a> {
    Open,
    Basic,
    Token(&'a TokenService),
}

pub struct Server {
    pub host: String,
    _process: Child,
    folder: TempDir,
}

impl Server {
    pub async fn plain(auth: Auth<'_>) -> Self {
        Self::start(auth, None).await
    }

    /// With a certificate for 127.0.0.1 from the authority in [`Server::ca_file`].
    pub async fn tls(auth: Auth<'_>) -> Self {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
                .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let own = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let own = own.signed_by(&key, &authority).unwrap();
        Self::start(auth, Some([authority.pem(), own.pem(), key.serialize_pem()])).await
    }

    /// `tls` is the authority, the server's certificate and its key, in PEM.
    pub async fn start(auth: Auth<'_>, tls: Option<[String; 3]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, content: &str| {
            let path = folder.path().join(name);
            std::fs::write(&path, content).unwrap();
            path
        };
        let mut config = json!({
            "version": "0.1",
            "log": { "level": "info", "accesslog": { "disabled": true } },
            "storage": { "filesystem": { "rootdirectory": folder.path().join("data") } },
            "http": { "addr": "127.0.0.1:0", "relativeurls": true },
            "validation": { "disabled": true },
        });
        if let Some([authority, certificate, key]) = tls {
            file("ca.pem", &authority);
            config["http"]["tls"] = json!({ "certificate": file("tls.pem", &certificate), "key": file("tls.key", &key) });
        }
        match auth {
            Auth::Open => {}
            Auth::Basic => {
                let path = file("htpasswd", &format!("{USER}:{PASSWORD_HASH}\n"));
                config["auth"] = json!({ "htpasswd": { "realm": "test", "path": path } });
            }
            Auth::Token(service) => {
                config["auth"] = json!({ "token": {
                    "realm": format!("http://{}/token", service.host),
                    "service": "test",
                    "issuer": "test",
                    "rootcertbundle": file("tokens.pem", &service.certificate),
                }});
            }
        }
        let (process, host) = launch(file("config.json", &config.to_string())).await;
        Self { host, _process: process, folder }
    }

    pub fn ca_file(&self) -> String {
        self.folder.path().join("ca.pem").display().to_string()
    }
}

async fn launch(config: PathBuf) -> (Child, String) {
    let spawn = |program| {
        Command::new(program)
            .arg("serve")
            .arg(&config)
            .env("OTEL_TRACES_EXPORTER", "none")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
    };
    let mut process = spawn("docker-registry")
        .or_else(|_| spawn("registry"))
        .expect("docker-registry or registry must be on the PATH");
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let mut seen = String::new();
    while let Some(line) = log.next_line().await.unwrap() {
        if let Some((_, rest)) = line.split_once("listening on ") {
            tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
            return (process, rest.split(['"', ',']).next().unwrap().to_owned());
        }
        seen += &line;
    }
    panic!("the registry did not start: {seen}");
}
