//! Webhooks, aggregated APIs and their certificates, as far as they show without real pods.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const VALIDATION: &str = "ValidatingAdmissionWebhook";

fn hooked(bundle: Bundle, crd: &Crd, kinds: &[&str]) -> Bundle {
    let hooks = Value::from_iter(kinds.iter().map(|kind| webhook(kind, &bundle, crd)));
    bundle.owns(crd.clone()).spec(json!({"webhookdefinitions": hooks}))
}

fn owned(t: &Test, kind: Kind) -> Vec<Value> {
    t.select(kind, &format!("olm.owner.namespace={}", t.name))
}

fn pem(encoded: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(encoded.text()).expect("it is base64"))
        .expect("PEM is text")
}

/// Whether `bundle` has the CA that signed the certificate in `secret`.
fn trusts(bundle: &Value, secret: &Value) -> bool {
    let authorities = pem(&secret["data"]["olmCAKey"]);
    let (signer, _) = authorities.split_once("-----END").expect("it is PEM");
    pem(bundle).contains(signer)
}

#[test]
#[ignore = "needs a cluster"]
fn admission_webhooks_get_a_service_a_certificate_and_the_groups_namespaces() {
    let t = Test::new();
    let app = hooked(
        t.bundle("app", "1.0.0"),
        &t.crd("Widget"),
        &[VALIDATION, "MutatingAdmissionWebhook"],
    );
    let service = format!("{}-service", app.package);
    // Scaffolding often ships the very Service that is generated.
    let v1 = app.ships(object(
        "Service",
        &service,
        json!({"spec": {"ports": [{"port": 443, "targetPort": 1}]}}),
    ));

    t.install(&v1);
    let secret = t.get(SECRET, &format!("{service}-cert"));
    assert_eq!(t.get(SERVICE, &service)["spec"]["ports"][0]["targetPort"], 9443);
    let marker = format!("olm.operatorgroup.uid/{}", t.get(OPERATOR_GROUP, "group").uid());
    for kind in [VALIDATING, MUTATING] {
        let hook = &owned(&t, kind)[0]["webhooks"][0];
        assert_eq!(hook["clientConfig"]["service"]["name"], service);
        assert!(trusts(&hook["clientConfig"]["caBundle"], &secret));
        assert_eq!(hook["namespaceSelector"], json!({"matchLabels": {&marker: ""}}));
    }
    let mounts = t.get(DEPLOYMENT, &v1.package).container()["volumeMounts"].to_string();
    assert_mentions(&mounts, &["/tmp/k8s-webhook-server/serving-certs", "/apiserver.local.config"]);
    assert!(t.get(CSV, &v1.name)["status"]["certsRotateAt"].exists());
    assert!(may(&t, &v1.package, "create tokenreviews"));
    assert_at_rest(&t, &[(&t, &v1)]);

    let uid = owned(&t, VALIDATING)[0].uid().to_owned();
    let v2 = hooked(v1.next("1.1.0"), &t.crd("Widget"), &[VALIDATION]);
    t.offer(&[&v1, &v2]);
    t.installed(&v2);
    assert_eq!(owned(&t, VALIDATING)[0].uid(), uid);
    assert!(owned(&t, MUTATING).is_empty());
    assert_eq!(t.get(SECRET, secret.name())["data"], secret["data"]);

    uninstall(&t, &v2);
    assert!(owned(&t, VALIDATING).is_empty() && owned(&t, CLUSTER_ROLE_BINDING).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn a_webhook_that_could_lock_the_admin_out_is_refused() {
    let t = Test::new();
    let app = hooked(t.bundle("app", "1.0.0"), &t.crd("Widget"), &[VALIDATION])
        .edit(|csv| csv["spec"]["webhookdefinitions"][0]["rules"][0]["apiGroups"] = json!(["*"]));

    t.offer(&[&app]);
    t.subscribe(&app, json!({}));

    csv_with_reason(&t, &app, "InvalidWebhookDescription");
    assert!(owned(&t, VALIDATING).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn two_versions_are_served_only_with_a_webhook_through_upgrade_uninstall_and_reinstall() {
    let t = Test::new();
    t.operator_group(&[]);
    let widget = t.crd("Widget").versions(&["v1alpha1", "v1"]);
    let base = t.bundle("app", "1.0.0").install_modes(&["AllNamespaces"]);
    let v1 = hooked(base, &widget, &["ConversionWebhook"]);
    let renamed = v1
        .next("2.0.0")
        .edit(|csv| csv["spec"]["install"]["spec"]["deployments"][0]["name"] = json!("renamed"));
    let v2 = hooked(renamed, &widget, &["ConversionWebhook"]);
    let client =
        || t.get(CRD, widget.name())["spec"]["conversion"]["webhook"]["clientConfig"].clone();
    let assert_served_by = |deployment: &str| {
        let (client, service) = (client(), format!("{deployment}-service"));
        assert_eq!(client["service"]["name"], service);
        assert!(t.get(SERVICE, &service).exists() && t.get(DEPLOYMENT, deployment).is("Available"));
        assert!(trusts(&client["caBundle"], &t.get(SECRET, &format!("{service}-cert"))));
    };
    let install_slowly = |bundle: &Bundle, offered: &[&Bundle], meanwhile: &dyn Fn()| {
        t.hold_pods(&[bundle]);
        t.offer(offered);
        t.subscribe(bundle, json!({}));
        t.wait(CSV, &bundle.name, |csv| csv.phase() == "Installing");
        meanwhile();
        t.hold_pods(&[]);
        t.installed(bundle);
    };

    install_slowly(&v1, &[&v1], &|| assert!(client().exists()));
    assert_served_by(&v1.package);
    install_slowly(&v2, &[&v1, &v2], &|| assert_served_by(&v1.package));
    assert_served_by("renamed");
    assert_at_rest(&t, &[(&t, &v2)]);
    uninstall(&t, &v2);
    assert!(!client().exists());
    assert_eq!(t.get(CRD, widget.name())["spec"]["versions"][0]["served"], false);
    install_slowly(&v2, &[&v1, &v2], &|| assert!(client().exists()));
    assert_served_by("renamed");
}

#[test]
#[ignore = "needs a cluster"]
fn certificates_are_renewed_in_time_and_trusted_before_they_are_served() {
    let t = Test::private(&["--certificate-lifetime", "10s"]);
    let app = hooked(t.bundle("app", "1.0.0"), &t.crd("Widget"), &[VALIDATION]);
    let (hooks, secrets) = (t.record(VALIDATING), t.record(SECRET));
    t.install(&app);
    let old = t.get(SECRET, &format!("{}-service-cert", app.package));

    let new = secrets.first(|it| it.revision() > old.revision() && it["data"] != old["data"]);

    let bundle = |hook: &Value| hook["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let trusting = hooks.first(|it| trusts(&bundle(it), &new));
    assert!(trusting.revision() < new.revision() && trusts(&bundle(&trusting), &old));
    t.wait(DEPLOYMENT, &app.package, |it| {
        template(it)["metadata"]["annotations"]["olmcahash"]
            != old["metadata"]["annotations"]["olmcahash"]
    });
}

#[test]
#[ignore = "needs a cluster"]
fn an_owned_api_service_is_registered_awaited_and_removed() {
    // While it is unavailable, no namespace of the cluster can finish terminating.
    let t = Test::private(&[]);
    let app = t.bundle("app", "1.0.0");
    let group = format!("{}.example.com", t.id);
    let api = json!({"name": "gauges", "group": group, "version": "v1", "kind": "Gauge", "deploymentName": app.package, "containerPort": 5443});
    let app = app.spec(json!({"apiservicedefinitions": {"owned": [api]}}));
    let name = format!("v1.{group}");

    t.offer(&[&app]);
    t.subscribe(&app, json!({}));

    t.wait(DEPLOYMENT, &app.package, |it| it.runs(&app));
    t.reports(&app, &["APIService", &name]);
    let (spec, service) =
        (t.get(API_SERVICE, &name)["spec"].take(), format!("{}-service", app.package));
    assert_eq!(spec["service"], json!({"namespace": t.name, "name": service, "port": 5443}));
    assert_eq!(
        (&spec["groupPriorityMinimum"], &spec["versionPriority"]),
        (&json!(2000), &json!(15))
    );
    assert!(trusts(&spec["caBundle"], &t.get(SECRET, &format!("{service}-cert"))));
    assert!(may(
        &t,
        &app.package,
        "get configmaps/extension-apiserver-authentication --namespace kube-system"
    ));

    uninstall(&t, &app);
    t.gone(API_SERVICE, &name);
}

#[test]
#[ignore = "needs a cluster"]
fn long_names_that_differ_only_at_the_end_give_distinct_objects() {
    let t = Test::new();
    let apps = ["a", "b"].map(|end| {
        let (long, crd) =
            (format!("{}-{}-{end}", t.id, "x".repeat(70)), t.crd(&format!("Widget{end}")));
        let mut app = t.bundle(end, "1.0.0").edit(|csv| {
            csv["metadata"]["name"] = json!(format!("{long}.v1.0.0"));
            csv["spec"]["install"]["spec"]["deployments"][0]["name"] = json!(long);
        });
        app.name = format!("{long}.v1.0.0");
        hooked(app, &crd, &[VALIDATION]).edit(|csv| {
            csv["spec"]["webhookdefinitions"][0]["generateName"] =
                json!(format!("{}.{}.{end}.example.com", t.id, "y".repeat(60)));
        })
    });

    t.offer(&[&apps[0], &apps[1]]);
    for app in &apps {
        t.subscribe(app, json!({}));
        t.installed(app);
    }

    assert_at_rest(&t, &[(&t, &apps[0]), (&t, &apps[1])]);
    let counts = || [VALIDATING, SERVICE, SECRET, DEPLOYMENT].map(|kind| owned(&t, kind).len());
    assert_eq!(counts(), [2; 4]);
    uninstall(&t, &apps[0]);
    assert_eq!(counts(), [1; 4]);
}
