//! Replays a trace of the simulator's, and compares the state after each of its steps. This keeps
//! the simulator's model of Kubernetes honest. `scripts/test` has the simulator write the trace.

use std::collections::{BTreeMap, BTreeSet};

use super::super::{Rig, none};
use crate::support::*;

fn path(id: &Value) -> String {
    let (api_version, plural) = (id["apiVersion"].text(), id["kind"].text().to_lowercase() + "s");
    let namespace = id["namespace"].text();
    let (api_version, plural) = (api_version.to_owned().leak(), plural.leak());
    let kind = Kind { api_version, plural, namespaced: !namespace.is_empty() };
    format!("{}/{}", kind.path(namespace), id["name"].text())
}

struct Replay {
    t: Rig,
    published: Vec<Bundle>,
    crashing: Vec<Bundle>,
}

impl Replay {
    fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        self.t.cluster.api.send(method, path, body).expect("the model has taken it")
    }

    fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let id = json!({"apiVersion": api_version, "kind": kind});
        let list = self.t.cluster.api.get(path(&id).trim_end_matches('/'));
        list["items"].items().iter().map(|it| merged(it.clone(), id.clone())).collect()
    }

    fn request(&mut self, request: &Value) {
        let (verb, it) =
            request.as_object().and_then(|it| it.iter().next()).expect("it has a verb");
        match verb.as_str() {
            "apply" => drop(eventually("its schema", || self.t.try_apply(it.clone()))),
            "patch" => drop(self.send("PATCH", &path(&it[0]), &it[1])),
            "delete" => drop(self.send("DELETE", &path(it), &Value::Null)),
            "patchPlan" => {
                let place = self.t.cluster.namespace(it["namespace"].text());
                let plan = place.find(PLAN, |plan| {
                    plan["spec"]["clusterServiceVersionNames"][0] == it["csv"]
                        && ["RequiresApproval", "Planning"].contains(&plan.phase())
                });
                place.patch(PLAN, plan.name(), it["patch"].clone());
            }
            "confirmPurge" => {
                let token = &self.t.cluster.api.get(&path(it))["status"]["purge"]["token"];
                let annotations = json!({"keelson.dev/confirm-purge": token});
                self.send("PATCH", &path(it), &json!({"metadata": {"annotations": annotations}}));
            }
            "publish" => self.publish(it),
            other => panic!("{other} is no request"),
        }
    }

    fn publish(&mut self, release: &Value) {
        let mut bundle = Bundle::new(release["package"].text(), release["version"].text());
        for (path, content) in release["files"].as_object().into_iter().flatten() {
            bundle = bundle.file(path, content.text());
        }
        if release["crashes"] == true {
            self.crashing.push(bundle.clone());
            let crashing = Vec::from_iter(&self.crashing);
            ["ops", "team"]
                .iter()
                .for_each(|it| self.t.cluster.namespace(it).crash_pods(&crashing));
        }
        self.published.push(bundle);
    }

    fn differences(&self, expected: &Value) -> Vec<String> {
        let mut objects = COMPARED_KINDS.map(|(version, kind)| self.list(version, kind)).concat();
        for crd in objects.clone().iter().filter(|it| it["spec"]["group"] == "example.com") {
            objects.extend(
                self.list(Crd(crd.clone()).kind().api_version, crd["spec"]["names"]["kind"].text()),
            );
        }
        let found = json!(end_state(&objects));
        let keys = |state: &Value| serde_json::from_value::<BTreeMap<String, Value>>(state.clone());
        let names = [expected, &found].map(|it| keys(it).expect("it is a map").into_keys());
        let names = BTreeSet::from_iter(names.into_iter().flatten());
        let differing = names.iter().filter(|name| expected[name] != found[name]);
        differing
            .map(|name| format!("{name}\n  model: {}\n  real:  {}", expected[name], found[name]))
            .collect()
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_trace_of_the_simulators_leads_to_the_same_states_on_a_real_api_server() {
    let file = std::env::var("KEELSON_TRACE").expect("scripts/test sets KEELSON_TRACE");
    let trace: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let mut replay = Replay { t: Rig::new(), published: Vec::new(), crashing: Vec::new() };
    let catalog = replay.t.cluster.namespace("olm").catalog("main").via(&replay.t.registry);
    assert!(trace.items().len() > 10);

    for (number, step) in trace.items().iter().enumerate() {
        let known = replay.published.len();
        step["requests"].items().iter().for_each(|request| replay.request(request));
        if replay.published.len() > known {
            catalog.offer(&Vec::from_iter(&replay.published));
        }
        let what = format!("the model's state after step {number}, {}", step["action"]);
        eventually(&what, || none(replay.differences(&step["state"])));
    }

    replay.t.rest();
    assert_eq!(replay.differences(&trace[trace.items().len() - 1]["state"]), [""; 0]);
}
