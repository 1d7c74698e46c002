//! Upgrades of the real AWS controllers. Each test has packages, and so CRDs, of its own.

use super::*;

fn aws<const N: usize>(service: &str, versions: [&str; N]) -> [Bundle; N] {
    versions.map(|version| Bundle::real(&format!("ack-{service}-controller"), version))
}

fn for_all_namespaces() -> Test {
    let t = Test::new();
    t.operator_group(&[]);
    t
}

/// Runs `old` pinned to its version, with `new` on offer.
fn pinned(old: &Bundle, new: &Bundle) -> Test {
    let t = for_all_namespaces();
    t.configure_aws(old);
    t.offer(&[old, new]);
    t.subscribe(old, json!({"version": old.version}));
    t.installed(old);
    t
}

fn resource(service: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{service}.services.k8s.aws/v1alpha1"), "kind": kind, "metadata": {"name": "main"}, "spec": spec})
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn the_ec2_controller_is_held_while_a_vpc_lacks_the_field_that_becomes_required() {
    let [old, new] = aws("ec2", ["0.0.18", "0.0.19"]);
    let t = pinned(&old, &new);
    t.apply(resource("ec2", "VPC", json!({"cidrBlock": "10.0.0.0/16"})));
    let crds = t.record(CRD);

    t.amend(&old, json!({"version": null}));

    let hazards = t.hazards(&new);
    let expected = ["data-loss", "rejected-objects"]
        .map(|it| format!("{it}:vpcs.ec2.services.k8s.aws@0.0.19"));
    assert_eq!(ids(&hazards), expected);
    assert_mentions(
        hazards[1]["message"].text(),
        &[&format!("VPC {}/main", t.name), "spec.cidrBlocks"],
    );
    let vpcs = t.get(CRD, "vpcs.ec2.services.k8s.aws");
    assert_eq!(crds.first(|it| it.name() == vpcs.name()).revision(), vpcs.revision());

    t.kubectl("delete vpc main").run();
    t.installed(&new);
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn the_acm_pca_controller_is_held_until_the_loss_of_a_value_is_accepted() {
    let [old, new] = aws("acmpca", ["0.0.5", "0.0.8"]);
    let t = pinned(&old, &new);
    let spec =
        json!({"signingAlgorithm": "SHA256WITHRSA", "validity": {"type_": "DAYS", "value": 7}});
    t.apply(resource("acmpca", "Certificate", spec));

    t.amend(&old, json!({"version": null}));

    let hazards = t.hazards(&new);
    assert_eq!(ids(&hazards), ["data-loss:certificates.acmpca.services.k8s.aws@0.0.8"]);
    assert_mentions(hazards[0]["message"].text(), &["spec.validity.type_", "lost"]);
    t.upgrade_policy(&old, json!({"acceptHazards": ids(&hazards)}));
    t.installed(&new);
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn the_s3_controller_is_held_while_nothing_defines_its_new_variable() {
    let [old, new] = aws("s3", ["1.0.17", "1.0.18"]);
    let t = pinned(&old, &new);
    let define = |value: Value| {
        t.patch(CONFIG_MAP, "ack-s3-user-config", json!({"data": {"FEATURE_GATES": value}}))
    };
    define(Value::Null);

    t.amend(&old, json!({"version": null}));

    let hazards = t.hazards(&new);
    assert_eq!(ids(&hazards), ["missing-config:variable/FEATURE_GATES@1.0.18"]);
    assert!(t.get(DEPLOYMENT, &old.package).runs(&old));
    let accepting = t.subscription(&old, json!({"upgrade": {"acceptHazards": ids(&hazards)}}));
    review(&t, &[accepting], &[]).expect("the hazard can be accepted");
    define(json!(""));
    t.installed(&new);
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn crds_from_a_helm_chart_are_adopted_once_accepted_and_every_object_survives() {
    let t = for_all_namespaces();
    let sns = Bundle::newest("ack-sns-controller");
    let by_helm = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "sns", "meta.helm.sh/release-namespace": t.name},
    }});
    let apply_as_helm = |object: Value| {
        t.kubectl("create --field-manager helm --filename -").run_with(&object.to_string())
    };
    // Helm creates what is in a chart's crds/ folder without any of its marks.
    for (_, crd) in sns.files.iter().filter(|(path, _)| path.contains("sns.services.k8s.aws_")) {
        apply_as_helm(serde_saphyr::from_slice(crd).expect("it is YAML"));
    }
    let spec = &sns.csv()["spec"]["install"]["spec"]["deployments"][0]["spec"];
    apply_as_helm(merged(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "sns-chart"}, "spec": spec}),
        by_helm,
    ));
    let topic = eventually("Topics to be served", || {
        t.try_apply(resource("sns", "Topic", json!({"name": "main"})))
    });
    t.configure_aws(&sns);
    t.offer(&[&sns]);

    t.subscribe(&sns, json!({}));

    let hazards = t.hazards(&sns);
    assert!(
        ids(&hazards).iter().all(|id| id.starts_with("foreign-object:customresourcedefinition/")),
        "{hazards:?}"
    );
    assert_mentions(
        hazards[0]["message"].text(),
        &["helm", "Deployment", "sns-chart", "still runs"],
    );
    t.delete(DEPLOYMENT, "sns-chart");
    t.upgrade_policy(&sns, json!({"acceptHazards": ids(&hazards)}));
    t.installed(&sns);
    assert_eq!(
        t.get(CRD, "topics.sns.services.k8s.aws")["metadata"]["labels"]["olm.managed"],
        "true"
    );
    assert_eq!(t.get(Kind::namespaced("sns.services.k8s.aws/v1alpha1", "topics"), "main"), topic);
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn one_approval_in_git_takes_the_dynamodb_controller_through_thirteen_versions() {
    let t = for_all_namespaces();
    let versions = "1.4.10 1.5.0 1.5.1 1.5.2 1.6.0 1.6.1 1.7.0 1.7.1 1.7.2 1.7.3 1.8.0 1.9.1 1.9.2 1.10.0 1.10.1";
    let all =
        Vec::from_iter(versions.split(' ').map(|it| Bundle::real("ack-dynamodb-controller", it)));
    let (first, approved, newer) = (&all[0], &all[13], &all[14]);
    let manifest = |version: &str| {
        t.subscription(
            first,
            merged(manual(), json!({"upgrade": {"approve": {"version": version}}})),
        )
    };
    t.configure_aws(first);
    t.offer(&Vec::from_iter(&all));
    t.apply(manifest(&first.version));
    t.installed(first);

    let markdown = review(&t, &[manifest(&approved.version)], &[]).expect("there is no hazard");
    t.apply(manifest(&approved.version));

    let images = format!("{} → {}", first.images()[0], approved.images()[0]);
    assert_mentions(&markdown, &[&format!("{} → 1.10.0", first.version), &images]);
    for hops in 1..=13 {
        t.wait(SUBSCRIPTION, &first.package, |it| history(it).len() > hops);
    }
    t.plan(newer, "RequiresApproval");
    let hops = all[1..14].iter().map(|it| format!("Upgraded {}", it.version));
    assert_eq!(history(&t.settled(approved))[1..], Vec::from_iter(hops));
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn the_aws_preset_configures_each_controller_and_gives_it_a_role_of_its_own() {
    let t = for_all_namespaces();
    let controllers =
        ["iam", "kms", "ecr"].map(|it| Bundle::newest(&format!("ack-{it}-controller")));
    t.kubectl("apply --filename").arg(project("manifests/aws-preset.yaml")).run();
    t.offer(&controllers.each_ref());

    for controller in &controllers {
        t.subscribe(controller, json!({"preset": "aws"}));
    }

    let mut variables = Value::Null;
    for controller in &controllers {
        t.installed(controller);
        let account = t.get(SERVICE_ACCOUNT, &controller.package);
        let role = account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].text();
        assert!(role.ends_with(&format!(":role/{}", controller.package)), "{role}");
        variables =
            t.get(CONFIG_MAP, &controller.package.replace("-controller", "-user-config"))["data"]
                .clone();
        assert_eq!(variables["AWS_REGION"], "us-east-1");
    }
    assert_chart_defaults(&variables);
    let packages = std::fs::read_dir(data("bundles")).expect("the data is there").flatten();
    let packages = packages.map(|it| it.file_name().to_string_lossy().into_owned());
    for package in packages.filter(|it| it.starts_with("ack-")) {
        let bundle = Bundle::newest(&package);
        let csv = String::from_utf8_lossy(&bundle.files[bundle.csv_path()]);
        for (name, _) in csv.split("$(").skip(1).filter_map(|it| it.split_once(')')) {
            assert!(variables[name].is_string(), "{package} needs {name}");
        }
    }
}

/// The chart's other two tags have placeholders that older controllers would take literally. Its
/// feature gates are the controller's own defaults, and an older one refuses a gate that it lacks.
fn assert_chart_defaults(variables: &Value) {
    let chart = data("charts/s3-chart-1.10.0.tgz");
    let values = std::process::Command::new("helm").args(["show", "values"]).arg(chart).run();
    let values: Value = serde_saphyr::from_str(&values).expect("they are YAML");
    let tags = Vec::from_iter(values["resourceTags"].items()[..2].iter().map(Object::text));
    assert_eq!(variables["ACK_RESOURCE_TAGS"], tags.join(","));
    for (name, path) in [
        ("ACK_ENABLE_DEVELOPMENT_LOGGING", "/log/enable_development_logging"),
        ("ACK_LOG_LEVEL", "/log/level"),
        ("ACK_WATCH_NAMESPACE", "/watchNamespace"),
        ("AWS_ENDPOINT_URL", "/aws/endpoint_url"),
        ("ENABLE_CARM", "/enableCARM"),
        ("ENABLE_LEADER_ELECTION", "/leaderElection/enabled"),
        ("LEADER_ELECTION_NAMESPACE", "/leaderElection/namespace"),
        ("RECONCILE_DEFAULT_MAX_CONCURRENT_SYNCS", "/reconcile/defaultMaxConcurrentSyncs"),
    ] {
        let default = values.pointer(path).expect("the chart has it");
        assert_eq!(variables[name], default.to_string().trim_matches('"'), "{name}");
    }
}
