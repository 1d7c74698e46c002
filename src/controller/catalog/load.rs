//! Reads a catalog from where its CatalogSource says: an image, a gRPC server or a ConfigMap.
//! One bundle's image may stand in for a catalog too.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Snapshot, State};
use crate::api::{CatalogSource, HOME_NAMESPACE, ObjectId, Parsed, Result, Verify, kind};
use crate::content::catalog::{self, Catalog};
use crate::controller::{Context, Problem};
use crate::digest;
use crate::json::{Json, typed};
use crate::sources::registry::{self, Credentials, PublicKeys};
use crate::sources::{fetch, grpc};

const INVALID: &str = "SpecInvalidError";
const UNREACHABLE: &str = "RegistryServerError";
const BAD_CONFIG_MAP: &str = "ConfigMapError";

#[derive(Clone, PartialEq)]
pub enum Place {
    Image(String),
    Bundle(String),
    Server(String),
    ConfigMap(ObjectId, Arc<BTreeMap<String, String>>),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(place) | Self::Bundle(place) | Self::Server(place) => f.write_str(place),
            Self::ConfigMap(id, _) => id.fmt(f),
        }
    }
}

impl Place {
    pub fn config_map(&self) -> Option<&ObjectId> {
        match self {
            Self::ConfigMap(id, _) => Some(id),
            _ => None,
        }
    }

    pub fn fingerprint(&self) -> String {
        match self {
            Self::ConfigMap(_, data) => digest::sha256(serde_json::json!(data).to_string()),
            other => other.to_string(),
        }
    }
}

/// What it takes to pull a catalog and its bundles.
#[derive(Default)]
pub struct Access {
    pub credentials: Credentials,
    pub keys: Option<Arc<PublicKeys>>,
    /// The keys as they were written.
    pub signers: Option<Verify>,
    /// Changes when the credentials do.
    pub fingerprint: String,
    /// Pull Secrets that could not be used, to explain a refusal.
    pub unusable: Vec<String>,
}

pub struct Failure {
    pub problem: Problem,
    /// How long to wait at least.
    pub pause: Option<Duration>,
}

impl Access {
    pub fn failure(&self, error: &registry::Error) -> Failure {
        let reason = if error.is_untrusted() { "SignatureInvalid" } else { UNREACHABLE };
        let message = [error.to_string()]
            .iter()
            .chain(&self.unusable)
            .cloned()
            .collect::<Vec<_>>()
            .join("; ");
        Failure { problem: Problem::new(reason, message), pause: error.retry_after() }
    }
}

fn failed(reason: &'static str, error: impl fmt::Display) -> Failure {
    Failure { problem: Problem::new(reason, error.to_string()), pause: None }
}

/// Templates often leave an empty string where nothing is meant.
pub fn given(field: &Option<String>) -> Option<String> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

pub async fn locate(
    context: &Context,
    source: &Parsed<CatalogSource>,
) -> Result<Result<(Place, Access), Problem>> {
    let (spec, namespace) = (&source.spec, source.id().namespace);
    let invalid = |message: &str| Ok(Err(Problem::new(INVALID, message)));
    if let Some(fault) = &source.fault {
        return invalid(fault);
    }
    let place = match (
        spec.source_type.as_str(),
        given(&spec.image),
        given(&spec.address),
        given(&spec.config_map),
    ) {
        ("grpc", Some(image), ..) => Place::Image(image),
        ("grpc", _, Some(address), _) => Place::Server(address),
        ("grpc", ..) => return invalid("spec.image: sourceType grpc needs an image or an address"),
        ("bundle", Some(image), ..) => Place::Bundle(image),
        ("bundle", ..) => return invalid("spec.image: sourceType bundle needs a bundle's image"),
        ("configmap" | "internal", .., Some(name)) => {
            let id = kind::CONFIG_MAP.id(&namespace, &name);
            let Some(found) = context.users_object(&id).await? else {
                return Ok(Err(Problem::new(BAD_CONFIG_MAP, format!("{id} does not exist"))));
            };
            Place::ConfigMap(id, Arc::new(typed("", found.at("/data")).unwrap_or_default()))
        }
        ("configmap" | "internal", ..) => {
            return invalid("spec.configMap: this sourceType needs the name of a ConfigMap");
        }
        (other, ..) => {
            return invalid(&format!(
                "spec.sourceType: {other:?} is none of grpc, configmap and bundle"
            ));
        }
    };
    let mut access = logins(context, &namespace, &spec.secrets).await?;
    match spec.verify.as_ref().map(|verify| PublicKeys::from_pem(&verify.public_keys)) {
        Some(_) if !matches!(place, Place::Image(_) | Place::Bundle(_)) => {
            return invalid("spec.verify: only an image can be signed");
        }
        Some(Err(error)) => return invalid(&format!("spec.verify.publicKeys: {error}")),
        keys => access.keys = keys.and_then(Result::ok).map(Arc::new),
    }
    access.signers = spec.verify.clone();
    Ok(Ok((place, access)))
}

/// Secrets are read only from the catalog's own namespace, so the controller's serve no tenant.
/// Nor does its AWS identity.
async fn logins(context: &Context, namespace: &str, own: &[String]) -> Result<Access> {
    let global = context.settings.pull_secret.iter().filter(|_| namespace == HOME_NAMESPACE);
    let mut access = Access::default();
    if namespace == HOME_NAMESPACE {
        access.credentials.add_aws_identity();
    }
    for name in Vec::from_iter(own.iter().chain(global)) {
        let id = kind::SECRET.id(namespace, name);
        let Some(secret) = context.users_object(&id).await? else {
            access.unusable.push(format!("{id} does not exist"));
            continue;
        };
        let encoded =
            [".dockerconfigjson", ".dockercfg"].iter().find_map(|key| secret["data"][key].as_str());
        let config = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        access.fingerprint += &digest::short(&config);
        if access.credentials.add_docker_config(&config).is_err() {
            access.unusable.push(format!("{id} holds no valid .dockerconfigjson"));
        }
    }
    Ok(access)
}

/// A new snapshot, or nothing if the one in `state` is still right.
pub async fn read(
    context: &Context,
    place: Place,
    access: &Access,
    state: &State,
) -> Result<Option<Snapshot>, Failure> {
    let is_current = |digest: &str| {
        state.snapshot.as_ref().is_some_and(|old| old.digest == digest && old.place == place)
    };
    let (digest, catalog) = match &place {
        Place::Image(reference) | Place::Bundle(reference) => {
            let (registry, logins) = (&context.registry, &access.credentials);
            let failure = |error| access.failure(&error);
            let digest = registry.digest(reference, logins).await.map_err(failure)?;
            let checked = is_current(&digest) && state.fault.is_none();
            if let Some(keys) = access.keys.as_ref().filter(|_| !checked) {
                registry.verify(reference, &digest, keys, logins).await.map_err(failure)?;
            }
            if is_current(&digest) {
                return Ok(None);
            }
            let pinned = registry::pin(reference, &digest);
            let image = registry.pull(&pinned, logins).await.map_err(failure)?;
            let is_bundle = matches!(place, Place::Bundle(_));
            let read = index(context, move || match is_bundle {
                true => fetch::catalog_of_bundle(&image, &pinned),
                false => fetch::catalog(&image),
            });
            (digest, read.await.map_err(|e| failed(UNREACHABLE, e))?)
        }
        Place::Server(address) => {
            let catalog = grpc::catalog(address, &context.registry_options)
                .await
                .map_err(|error| failed(UNREACHABLE, error))?;
            (digest_of(&catalog), catalog)
        }
        Place::ConfigMap(id, data) => {
            let data = data.clone();
            let read = index(context, move || catalog::from_config_map(&data)).await;
            (
                place.fingerprint(),
                read.map_err(|error| failed(BAD_CONFIG_MAP, format!("{id}: {error}")))?.0,
            )
        }
    };
    Ok((!is_current(&digest)).then(|| Snapshot {
        catalog,
        digest,
        place,
        bundles: Default::default(),
    }))
}

/// Runs CPU-heavy `work` off the reconcilers' threads.
pub async fn index<T: Send + 'static, E: fmt::Display>(
    context: &Context,
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, String> {
    let _turn = context.catalogs.indexing.lock().await;
    let work = tokio::task::spawn_blocking(move || work().map_err(|error| error.to_string()));
    work.await.map_err(|error| error.to_string())?
}

fn digest_of(catalog: &Catalog) -> String {
    let packages = catalog.packages.iter().map(|package| digest::short(format!("{package:?}")));
    digest::sha256(packages.collect::<String>())
}
