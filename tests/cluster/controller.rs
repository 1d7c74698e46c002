//! Installing, watching and stopping Keelson itself.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn the_install_manifest_applies_again_and_again_without_conflict() {
    let cluster = Cluster::private(&[]);
    let apply = |flags: &[&str]| {
        let mut kubectl = cluster.command("kubectl");
        kubectl.arg("apply").args(flags).arg("--filename");
        kubectl.arg(project("manifests/install.yaml")).run()
    };
    apply(&[]);
    cluster.start_controller(&[]);
    let t = Test::on(cluster.clone());
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let operators = cluster.namespace("operators");
    operators
        .wait(OPERATOR_GROUP, "global-operators", |it| it["status"]["namespaces"] == json!([""]));

    for flags in [&[][..], &[], &["--server-side"], &["--server-side"], &[]] {
        apply(flags);
    }

    t.offer(&[&v1, &v2]);
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn sigterm_in_mid_upgrade_is_a_clean_stop_and_the_next_start_finishes_it() {
    let t = Test::private(&[]);
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    t.hold_pods(&[&v2]);
    t.offer(&[&v1, &v2]);
    t.wait(CSV, &v2.name, |csv| csv.phase() == "Installing");

    assert_eq!(t.cluster.stop_controller("TERM"), 0);
    let log = t.cluster.controller_log();
    assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");

    t.hold_pods(&[]);
    t.cluster.start_controller(&[]);
    t.installed(&v2);
    t.gone(CSV, &v1.name);
}

#[test]
#[ignore = "needs a cluster"]
fn with_json_logs_every_line_is_an_object() {
    let t = Test::private(&["--log-format", "json"]);
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    t.cluster.stop_controller("TERM");

    let log = t.cluster.controller_log();

    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
    }
    assert_mentions(&log, &[&app.package, &t.name]);
}

#[test]
#[ignore = "needs a cluster"]
fn the_probes_answer_over_both_versions_of_ip() {
    use std::io::Write;
    use std::net::TcpStream;

    let cluster = Cluster::private(&[]);
    cluster.start_controller(&[]);
    cluster.stop_controller("TERM");
    assert_mentions(&keelson().args(["controller", "--help"]).run(), &["[::]:8080"]);
    let reserved = Port::reserve();
    let port = reserved.number;
    let mut controller = cluster.keelson();
    controller
        .args(["controller", "--listen", &format!("[::]:{port}")])
        .stderr(std::process::Stdio::null());
    let mut controller = controller.spawn().unwrap();

    let outcome = std::panic::catch_unwind(|| {
        for host in ["::1", "127.0.0.1"] {
            let ask = || {
                let mut server = TcpStream::connect((host, port))?;
                server.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
                std::io::read_to_string(server)
            };
            until(host, || ask().is_ok_and(|answer| answer.contains(" 200 ")));
        }
    });

    controller.kill().and_then(|()| controller.wait()).unwrap();
    outcome.unwrap();
}
