//! A Subscription's changes to what its bundle declares.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Embedded, ObjectId, kind};
use crate::content::chart::values;
use crate::json::typed;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    /// Variables for every container. One of the same name is replaced, and `$(NAME)` is its value.
    #[schemars(with = "Vec<Embedded>")]
    pub env: Vec<Value>,
    /// More ConfigMaps and Secrets for every container to take variables from.
    #[schemars(with = "Vec<Embedded>")]
    pub env_from: Vec<Value>,
    /// Volumes for every pod. One of the same name is replaced.
    #[schemars(with = "Vec<Embedded>")]
    pub volumes: Vec<Value>,
    /// Mounts for every container. The bundle's mount of the same volume is replaced.
    #[schemars(with = "Vec<Embedded>")]
    pub volume_mounts: Vec<Value>,
    /// More tolerations for every pod.
    #[schemars(with = "Vec<Embedded>")]
    pub tolerations: Vec<Value>,
    /// Replaces the requests and limits of every container.
    #[schemars(with = "Option<Embedded>")]
    pub resources: Option<Value>,
    /// Replaces the node selector of every pod.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Each member that is given replaces the pod's own. An empty one clears it.
    #[schemars(with = "Option<Embedded>")]
    pub affinity: Option<Value>,
    /// Annotations for Deployments, pods and APIServices. The bundle's own take precedence.
    pub annotations: BTreeMap<String, String>,
    /// Has no effect.
    #[schemars(with = "Option<Embedded>")]
    pub selector: Option<Value>,
    /// Annotations for the operator's ServiceAccounts, such as an IAM role. A change restarts pods.
    pub service_account_annotations: BTreeMap<String, String>,
    /// Annotations for single ServiceAccounts. They take precedence over those for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<AccountConfig>,
    /// ConfigMaps to keep beside the operator. A change restarts its pods.
    pub config_maps: Vec<ConfigMapConfig>,
    /// More pull Secrets for every pod, each as {name: NAME}.
    #[schemars(with = "Vec<Embedded>")]
    pub image_pull_secrets: Vec<Value>,
    /// Changes to one Deployment or one container, made last and in order.
    pub patches: Vec<Patch>,
    /// A chart's values. They take precedence over valuesFrom. A change is a plan.
    #[schemars(with = "Option<Embedded>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Value>,
    /// Files of values in this namespace, of which later ones take precedence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<ValuesSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ValuesSource {
    /// A Secret. Its values never show in a plan, a status, an Event or a log.
    pub secret_key_ref: Option<KeyReference>,
    /// A ConfigMap.
    pub config_map_key_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KeyReference {
    pub name: String,
    /// The default is values.yaml.
    pub key: Option<String>,
    /// Whether the object or the key may be missing.
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AccountConfig {
    /// One of the operator's ServiceAccounts.
    pub name: String,
    /// Its annotations, such as an IAM role. A change restarts the operator's pods.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigMapConfig {
    /// Without a name, the data fills each ConfigMap that a container requires through envFrom.
    pub name: Option<String>,
    /// The ConfigMap's keys and values.
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Patch {
    /// The Deployment to change. The default is every one.
    pub deployment: Option<String>,
    /// The container to change. Without one, the patch is of the Deployment's spec.
    pub container: Option<String>,
    /// Fields to merge in. Lists of named items merge by name; other lists are replaced.
    #[schemars(with = "Option<Embedded>")]
    pub merge: Option<Value>,
    /// Arguments to add after the container's own.
    pub append_args: Vec<String>,
}

impl ValuesSource {
    /// What it names in `namespace`, which in a valid config is one object.
    pub fn objects(&self, namespace: &str) -> Vec<(ObjectId, &KeyReference)> {
        let named =
            [(kind::SECRET, &self.secret_key_ref), (kind::CONFIG_MAP, &self.config_map_key_ref)];
        let named = named.into_iter().filter_map(|(kind, it)| Some((kind, it.as_ref()?)));
        named.map(|(kind, it)| (kind.id(namespace, &it.name), it)).collect()
    }
}

impl Config {
    /// Checks the embedded Kubernetes types, which the API server lets through unread.
    pub fn check(&self, root: &str) -> Result<(), String> {
        fn field<T: serde::de::DeserializeOwned>(
            root: &str,
            name: &str,
            value: Value,
        ) -> Result<(), String> {
            typed::<T>(&format!("{root}.{name}"), &value).map(drop)
        }
        field::<Vec<core::EnvVar>>(root, "env", json!(self.env))?;
        field::<Vec<core::EnvFromSource>>(root, "envFrom", json!(self.env_from))?;
        field::<Vec<core::VolumeMount>>(root, "volumeMounts", json!(self.volume_mounts))?;
        field::<Vec<core::Toleration>>(root, "tolerations", json!(self.tolerations))?;
        let named = [
            ("env", &self.env),
            ("volumes", &self.volumes),
            ("volumeMounts", &self.volume_mounts),
            ("imagePullSecrets", &self.image_pull_secrets),
        ];
        for (list, items) in named {
            if let Some(index) = items.iter().position(|item| !item["name"].is_string()) {
                return Err(format!("{root}.{list}[{index}].name: a name is required"));
            }
        }
        if self.values.as_ref().is_some_and(|values| !values.is_object()) {
            return Err(format!("{root}.values: it must be a mapping"));
        }
        let is_unclear =
            |it: &ValuesSource| !matches!(&it.objects("")[..], [(id, _)] if !id.name.is_empty());
        if let Some(index) = self.values_from.iter().position(is_unclear) {
            let remedy = "give either secretKeyRef or configMapKeyRef, with a name";
            return Err(format!("{root}.valuesFrom[{index}]: {remedy}"));
        }
        let aimless = |patch: &Patch| patch.container.is_none() && !patch.append_args.is_empty();
        match self.patches.iter().position(aimless) {
            Some(index) => Err(format!("{root}.patches[{index}]: appendArgs needs a container")),
            None => Ok(()),
        }
    }

    /// This config laid over `base`.
    pub fn over(&self, base: &Self) -> Self {
        fn both<T: Clone, C: FromIterator<T>>(base: &[T], own: &[T]) -> C {
            base.iter().chain(own).cloned().collect()
        }
        let maps = |base: &BTreeMap<String, String>, own: &BTreeMap<String, String>| {
            base.clone().into_iter().chain(own.clone()).collect()
        };
        Self {
            env: both(&base.env, &self.env),
            env_from: both(&base.env_from, &self.env_from),
            volumes: both(&base.volumes, &self.volumes),
            volume_mounts: both(&base.volume_mounts, &self.volume_mounts),
            tolerations: both(&base.tolerations, &self.tolerations),
            resources: self.resources.clone().or_else(|| base.resources.clone()),
            node_selector: self.node_selector.clone().or_else(|| base.node_selector.clone()),
            affinity: self.affinity.clone().or_else(|| base.affinity.clone()),
            annotations: maps(&base.annotations, &self.annotations),
            selector: None,
            service_account_annotations: maps(
                &base.service_account_annotations,
                &self.service_account_annotations,
            ),
            service_accounts: both(&base.service_accounts, &self.service_accounts),
            config_maps: both(&base.config_maps, &self.config_maps),
            image_pull_secrets: both(&base.image_pull_secrets, &self.image_pull_secrets),
            patches: both(&base.patches, &self.patches),
            values: match (&base.values, &self.values) {
                (Some(base), Some(own)) => Some(values::merged(base.clone(), own)),
                (base, own) => own.clone().or_else(|| base.clone()),
            },
            values_from: both(&base.values_from, &self.values_from),
        }
    }

    /// Without the fields that are not set.
    pub fn as_written(&self) -> Value {
        let (mut all, unset) = (json!(self), json!(Self::default()));
        all.as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|name, value| *value != unset[name]));
        all
    }

    pub fn has_values(&self) -> bool {
        self.values.is_some() || !self.values_from.is_empty()
    }

    /// The part that takes effect without a plan.
    pub fn without_values(&self) -> Self {
        Self { values: None, values_from: Vec::new(), ..self.clone() }
    }
}

/// Reads what a user wrote and no API server has checked, so that a misspelt field is an error.
pub fn read_strictly<T: Serialize + serde::de::DeserializeOwned>(
    root: &str,
    written: &Value,
) -> Result<T, String> {
    fn unknown(written: &Value, known: &Value) -> Option<String> {
        match written {
            Value::Object(fields) => fields.iter().find_map(|(name, field)| {
                let below =
                    known.get(name).map_or(Some(String::new()), |known| unknown(field, known));
                Some(format!(".{name}{}", below?))
            }),
            Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
                Some(format!("[{index}]{}", unknown(item, known.get(index)?)?))
            }),
            _ => None,
        }
    }
    // As the API server does, this drops a field that is left empty. In a patch or among values, null
    // has a meaning.
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, field| {
                    !field.is_null() && (name != "valuesFrom" || *field != json!([]))
                });
                let plain = fields
                    .iter_mut()
                    .filter(|(name, _)| !["merge", "values"].contains(&name.as_str()));
                plain.for_each(|(_, field)| drop_nulls(field));
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    let mut written = written.clone();
    drop_nulls(&mut written);
    let read: T = typed(root, &written)?;
    match unknown(&written, &json!(read)) {
        Some(path) => Err(format!("{root}{path}: there is no such field")),
        None => Ok(read),
    }
}
