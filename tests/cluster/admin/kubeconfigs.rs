//! The kinds of kubeconfig that kubectl takes.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

/// Writes a kubeconfig with one context, and lists operators through it.
fn list(folder: &Path, cluster: Value, user: Value) -> Command {
    let config = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    std::fs::write(folder.join("config"), config.to_string()).expect("the folder is writable");
    let mut command = keelson();
    command.args(["list", "-A", "--kubeconfig"]).arg(folder.join("config"));
    command
}

/// The `cluster` and the `user` of the admin's kubeconfig.
fn parts(cluster: &Arc<Cluster>) -> (Value, Value) {
    let config = cluster.namespace("default").kubectl("config view --raw -o json").run();
    let mut config: Value = serde_json::from_str(&config).expect("kubectl prints JSON");
    (config["clusters"][0]["cluster"].take(), config["users"][0]["user"].take())
}

#[test]
#[ignore = "needs a cluster"]
fn a_server_may_be_its_own_authority_and_a_client_certificate_of_version_1() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let openssl =
        |line: &str| Command::new("openssl").args(line.split(' ')).current_dir(&folder).run();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    for name in ["server", "stranger"] {
        let names = "-subj /CN=server -addext subjectAltName=IP:127.0.0.1,DNS:api.example";
        openssl(&format!("req -x509 {key} {names} -keyout {name}.key -out {name}.crt"));
    }
    openssl(&format!("req -new {key} -subj /O=system:masters/CN=old -keyout old.key -out old.csr"));
    // Newer releases of OpenSSL make version 3 unless they are told otherwise.
    let version = if openssl("version").starts_with("OpenSSL 3.0") { "" } else { " -x509v1" };
    openssl(&format!(
        "req -in old.csr -CA server.crt -CAkey server.key -config /dev/null -out old.crt{version}"
    ));
    assert_mentions(&openssl("x509 -in old.crt -noout -text"), &["Version: 1"]);
    let own =
        format!("--tls-sni-cert-key={},{}:api.example", path("server.crt"), path("server.key"));
    let cluster = Cluster::private(&[&own, &format!("--client-ca-file={}", path("server.crt"))]);
    cluster.start_controller(&[]);
    let user = json!({"client-certificate": path("old.crt"), "client-key": path("old.key")});
    let trusting = |name: &str| json!({"server": parts(&cluster).0["server"], "tls-server-name": "api.example", "certificate-authority": path(name)});

    ending(&mut list(folder.path(), trusting("server.crt"), user.clone()), 0);
    ending(&mut list(folder.path(), trusting("stranger.crt"), user), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_credential_plugin_runs_once() {
    let (folder, (cluster, user)) = (tempfile::tempdir().unwrap(), parts(&Cluster::shared()));
    let (api_version, log) = ("client.authentication.k8s.io/v1beta1", folder.path().join("runs"));
    let status = json!({"token": user["token"], "expirationTimestamp": "2999-01-01T00:00:00Z"});
    let answer = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let args = json!(["-c", r#"echo >>"$0"; echo "$1""#, log, answer.to_string()]);
    let user = json!({"exec": {"apiVersion": api_version, "command": "sh", "args": args}});

    ending(&mut list(folder.path(), cluster, user), 0);

    assert_eq!(std::fs::read_to_string(log).unwrap(), "\n");
}

#[test]
#[ignore = "needs a cluster"]
fn a_socks_proxy_is_gone_through() {
    let (folder, (mut cluster, user)) = (tempfile::tempdir().unwrap(), parts(&Cluster::shared()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = cluster["server"].text().trim_start_matches("https://").to_owned();
    cluster["proxy-url"] = json!(format!("socks5://{}", listener.local_addr().unwrap()));
    // Only the proxy can get there.
    cluster["server"] = json!("https://127.0.0.1:1");
    let relay = move |mut client: TcpStream| {
        client.read_exact(&mut [0; 3])?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let upstream = TcpStream::connect(&server)?;
        for (mut from, mut to) in [(client.try_clone()?, upstream.try_clone()?), (upstream, client)]
        {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        Ok::<_, std::io::Error>(())
    };
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(relay));

    ending(&mut list(folder.path(), cluster, user), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn an_openid_token_serves_until_it_expires_and_then_the_remedy_is_named() {
    let (folder, (cluster, user)) = (tempfile::tempdir().unwrap(), parts(&Cluster::shared()));
    let with =
        |token: &Value| json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    let expired = json!(format!("a.{}.b", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#)));

    ending(&mut list(folder.path(), cluster.clone(), with(&user["token"])), 0);

    let (_, said) = ending(&mut list(folder.path(), cluster, with(&expired)), 1);
    assert_mentions(&said, &["expired", "kubectl"]);
}

#[test]
fn a_malformed_kubeconfig_is_not_quoted() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".kube/config");
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(&file, "users:\n- name: a\n  user:\n    token: s3cret\n   broken: [\n").unwrap();
    let mut commands = [(); 3].map(|()| keelson());
    commands
        .iter_mut()
        .for_each(|it| _ = it.arg("list").env("HOME", home.path()).env_remove("KUBECONFIG"));
    commands[0].arg("--kubeconfig").arg(&file);
    commands[1].env("KUBECONFIG", &file);

    for mut command in commands {
        let (_, said) = ending(&mut command, 1);
        assert!(said.contains("line 5") && !said.contains("s3cret"), "{said}");
    }
}
