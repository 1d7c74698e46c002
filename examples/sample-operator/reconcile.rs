//! Keeps the status of Greetings or Phrasebooks true to their spec.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::{Options, Role};

/// Phrasebooks are not watched by the greeter, so it looks again after this long.
const RECHECK: Duration = Duration::from_secs(30);

struct Operator {
    client: Client,
    options: Options,
}

pub async fn run(client: Client, options: Options) {
    let operator = Arc::new(Operator { client, options });
    let role = operator.options.role;
    let controllers = operator.options.namespaces.split(',').map(|namespace| {
        let api = operator.api(role, namespace);
        Controller::new_with(api, watcher::Config::default(), operator.resource(role))
            .run(reconcile, retry, operator.clone())
            .for_each(|outcome| async move {
                match outcome {
                    Ok((object, _)) => eprintln!("reconciled {object}"),
                    Err(error) => eprintln!("{error:?}"),
                }
            })
    });
    join_all(controllers).await;
}

async fn reconcile(object: Arc<DynamicObject>, operator: Arc<Operator>) -> kube::Result<Action> {
    let role = operator.options.role;
    let mut status = match role {
        Role::Greeter => json!({"message": operator.greet(&object).await?}),
        Role::Phrasebook => {
            let phrases = object.data["spec"]["phrases"].as_object();
            json!({"languages": phrases.iter().flat_map(|it| it.keys()).collect::<Vec<_>>()})
        }
    };
    status["reconciledBy"] = json!(operator.options.identity);
    status["conditions"] = json!([match operator.options.fail_objects {
        false => json!({"type": "Ready", "status": "True"}),
        true => json!({"type": "Ready", "status": "False", "message": "no phrase can be read"}),
    }]);
    let patch = Patch::Merge(json!({"status": status}));
    operator
        .api(role, &object.namespace().unwrap_or_default())
        .patch_status(&object.name_any(), &PatchParams::default(), &patch)
        .await?;
    Ok(Action::requeue(RECHECK))
}

fn retry(_: Arc<DynamicObject>, _: &kube::Error, _: Arc<Operator>) -> Action {
    Action::requeue(Duration::from_secs(2))
}

impl Operator {
    fn resource(&self, role: Role) -> ApiResource {
        let kind = match role {
            Role::Greeter => "Greeting",
            Role::Phrasebook => "Phrasebook",
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(&self.options.group, "v1", kind))
    }

    fn api(&self, role: Role, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &self.resource(role)),
            _ => Api::namespaced_with(self.client.clone(), namespace, &self.resource(role)),
        }
    }

    async fn greet(&self, greeting: &DynamicObject) -> kube::Result<String> {
        let namespace = greeting.namespace().unwrap_or_default();
        let spec = &greeting.data["spec"];
        let mut phrase = Value::Null;
        if let Some(language) = spec["language"].as_str() {
            let api = self.api(Role::Phrasebook, &namespace);
            let books = api.list(&ListParams::default()).await?;
            let mut phrases = books.iter().map(|book| &book.data["spec"]["phrases"]);
            phrase = json!(phrases.find_map(|phrases| phrases.get(language)));
        }
        let phrase = phrase.as_str().unwrap_or("Hello");
        let message = format!("{phrase}, {}!", spec["name"].as_str().unwrap_or("world"));
        if self.options.config_maps {
            let owner = greeting.controller_owner_ref(&self.resource(Role::Greeter));
            let patch = Patch::Apply(json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": greeting.name_any(), "ownerReferences": owner.as_slice()},
                "data": {"message": message},
            }));
            Api::<ConfigMap>::namespaced(self.client.clone(), &namespace)
                .patch(&greeting.name_any(), &PatchParams::apply("greeter"), &patch)
                .await?;
        }
        Ok(message)
    }
}
