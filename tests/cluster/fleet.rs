//! Several clusters: reading them side by side, and carrying a proof from one to the others.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use tempfile::NamedTempFile;

use crate::support::*;
use crate::verifying::{report, verdict, widgets};

/// A kubeconfig with a context for each of these, which have one each.
fn joined(contexts: &[(&str, Value)]) -> NamedTempFile {
    let named = |list: &str, field: &str| {
        let entries =
            contexts.iter().map(|(name, own)| json!({"name": name, field: own[list][0][field]}));
        Vec::from_iter(entries.filter(|entry| entry[field].exists()))
    };
    let each = contexts
        .iter()
        .map(|(name, _)| json!({"name": name, "context": {"cluster": name, "user": name}}));
    let all = json!({"clusters": named("clusters", "cluster"), "users": named("users", "user"), "contexts": Vec::from_iter(each)});
    let file = NamedTempFile::new().expect("there is room");
    std::fs::write(&file, all.to_string()).expect("there is room");
    file
}

fn parse(text: &str) -> Value {
    serde_saphyr::from_str(text).expect("it is YAML or JSON")
}

fn config_of(mut kubectl: Command) -> Value {
    parse(&kubectl.args(["config", "view", "--flatten", "--output=json"]).run())
}

fn admin(t: &Test, kubeconfig: &NamedTempFile, words: &str) -> Command {
    let mut command = t.cluster.keelson();
    command.args(words.split(' ')).args(["-n", &t.name]).env("KUBECONFIG", kubeconfig.path());
    command
}

#[test]
#[ignore = "needs a cluster"]
fn a_cluster_that_is_down_or_forbidden_is_named_and_the_others_are_shown() {
    let t = Test::new();
    let (v1, silent) =
        (t.bundle("app", "1.0.0"), TcpListener::bind("127.0.0.1:0").expect("a port is free"));
    t.install(&v1);
    let server = format!("http://{}", silent.local_addr().expect("it is bound"));
    let (user, mut as_user) = (t.user("nobody", json!([])), t.cluster.command("kubectl"));
    as_user.env("KUBECONFIG", user.kubeconfig());
    let kubeconfig = joined(&[
        ("down", json!({"clusters": [{"cluster": {"server": server}}]})),
        ("forbidden", config_of(as_user)),
        ("up", config_of(t.cluster.command("kubectl"))),
    ]);

    for verb in ["list", "plans --all", "check --kube-version 1.36"] {
        let output = admin(&t, &kubeconfig, &format!("{verb} --all-contexts -o json"))
            .output()
            .expect("it starts");

        let data = parse(&String::from_utf8_lossy(&output.stdout));
        let contexts = |list: &str| {
            Value::from_iter(data[list].items().iter().map(|it| it["context"].clone()))
        };
        assert_eq!(
            [contexts("items"), contexts("errors")],
            [json!(["up"]), json!(["down", "forbidden"])],
            "{verb}: {data}"
        );
        assert_eq!(output.status.code(), Some(1));
    }
    let ui = crate::web::Ui::of(&mut admin(&t, &kubeconfig, "ui --all-contexts"));
    let visitor = ui.enter();
    until("the cluster that is up to show", || {
        visitor.get("").body.contains(r#"href="2/operator?"#)
    });
    visitor.get("").is(200, &["down:", "forbidden:", "1.0.0"]);
    visitor.get("2/plans").is(200, &[&v1.package, r#"href="../""#]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_good_version_goes_from_cluster_to_cluster_and_one_that_regresses_in_the_second_never_reaches_the_third()
 {
    let t = Test::new();
    let follower = |cluster: Arc<Cluster>| {
        cluster.start_controller(&[]);
        let place = cluster.namespace(&t.name);
        place.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": t.name}}));
        place.operator_group(&[&t.name]);
        place
    };
    let places =
        [Namespace::clone(&t), follower(Cluster::private(&[])), follower(Cluster::private(&[]))];
    let [staging, second, third] = &places;
    let configs = places.each_ref().map(|place| config_of(place.cluster.command("kubectl")));
    let kubeconfig =
        joined(&Vec::from_iter(["staging", "second", "third"].into_iter().zip(configs)));
    let (crd, run) = (widgets(&t), |words: &str| admin(&t, &kubeconfig, words).attempt());
    let v1 = t.bundle("app", "1.0.0").owns(crd.clone());
    let (v2, name) = (v1.next("1.1.0"), &v1.package);
    let v3 = v2.next("1.2.0");
    let promote =
        |flags: &str| run(&format!("promote {name} --from staging --to second --to third {flags}"));
    let period = |place: &Namespace, time: &str| {
        place.amend(&v1, json!({"upgrade": {"verify": {"for": time}}}))
    };
    for place in &places {
        place.install(&v1);
        report(place, &crd, "a", true);
        place.amend(&v1, json!({"installPlanApproval": "Manual"}));
        period(place, "1s");
        place.offer(&[&v1, &v2, &v3]);
    }
    period(staging, "1h");
    staging.approve(&v2);
    verdict(staging, name, "1.1.0", "Verifying");
    assert!(promote("--yes").is_err());
    period(staging, "1s");
    let digest =
        verdict(staging, name, "1.1.0", "Verified")["status"]["verification"]["digest"].clone();
    assert!(promote("--yes --soaked 1h").is_err());

    let for_git = promote("--dry-run -o yaml").expect("it is proven");
    let for_git: Vec<Value> = serde_saphyr::from_multiple(&for_git).expect("it is YAML");
    assert_eq!(
        for_git[1]["spec"]["upgrade"]["approve"],
        json!({"version": "1.1.0", "digest": digest})
    );
    let check = |version: &str| {
        let manifest = merged(
            for_git[1].clone(),
            json!({"spec": {"upgrade": {"approve": {"version": version, "digest": null}}}}),
        );
        let words = "plan --context third --verified-in staging -f -";
        admin(&t, &kubeconfig, words).attempt_with(&manifest.to_string())
    };
    check("1.1.0").expect("staging has it");
    assert_mentions(&check("1.2.0").expect_err("staging lacks it"), &["not proven in staging"]);
    report(staging, &crd, "a", false);
    check("1.1.0").expect_err("an object has failed since");
    assert_mentions(
        &promote("--yes").expect_err("an object has failed since"),
        &["--ignore-objects"],
    );
    promote("--dry-run --ignore-objects").expect("the verdict stands");
    report(staging, &crd, "a", true);
    assert!(!third.get(SUBSCRIPTION, name)["spec"]["upgrade"]["approve"].exists());

    assert_mentions(
        &promote("--yes").expect("it is good"),
        &["== second", "== third", "1.0.0 → 1.1.0"],
    );
    let [_, before, after] =
        places.each_ref().map(|it| it.get(SUBSCRIPTION, name)["status"].take());
    let approved = &after["history"][1]["approvedAt"];
    assert!(
        approved.text() >= before["verification"]["verifiedAt"].text()
            && after["verification"]["verifiedAt"].exists()
    );

    staging.approve(&v3);
    verdict(staging, name, "1.2.0", "Verified");
    period(second, "1h");
    let refusal = std::thread::scope(|scope| {
        let promotion = scope.spawn(|| promote("--yes"));
        verdict(second, name, "1.2.0", "Verifying");
        report(second, &crd, "a", false);
        period(second, "1s");
        promotion.join().expect("it ends").expect_err("it has regressed")
    });
    assert_mentions(&refusal, &["context second", "AccessDenied"]);
    assert!(promote("--yes").is_err());
    assert_eq!(third.get(SUBSCRIPTION, name)["spec"]["upgrade"]["approve"]["version"], "1.1.0");
    let table = run("list --all-contexts --matrix").expect("all answer");
    let row = Vec::from_iter(table.lines().last().unwrap_or_default().split_whitespace().skip(2));
    assert_eq!(row, ["1.2.0", "Verified", "1.2.0", "Regressed", "1.1.0", "Verified"]);

    report(second, &crd, "a", true);
    verdict(second, name, "1.2.0", "Verified");
    promote("--yes").expect("it goes on");
    verdict(third, name, "1.2.0", "Verified");
}
