//! `keelson adopt`. The controller does the taking over; this writes what asks for it.

mod managers;
mod secrets;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::connection::NamespaceFlags;
use super::format::Data;
use super::install::{create, print, progress};
use super::waiting::{Patience, Progress, condition, reason};
use super::{output, prompt, screen};
use crate::api::{ObjectId, Reason, kind, labels};
use crate::cluster::Api;
use crate::content::chart::release::{self, Release};
use crate::content::chart::repository::OCI;
use crate::content::document::to_yaml;
use crate::json::{Json, compact};
use crate::lifecycle::preview::Review;
use crate::render::chart::Manifests;
use crate::render::names;
use crate::sources::registry;
use crate::{admin, controller};

/// Take over a release that Helm has installed, with no pod restarted
///
/// Shows what would differ, and then writes a CatalogSource for the chart's repository and a
/// Subscription with the release's values. Those that look secret go into a Secret. Later versions
/// wait for approval. Helm no longer finds the release, so `helm uninstall` can delete nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson adopt ack-s3 -n ack-system --repository oci://public.ecr.aws/aws-controllers-k8s
  keelson adopt keda -n keda --repository https://kedacore.github.io/charts --dry-run -o yaml")]
pub struct Command {
    /// The release, as `helm list` names it
    release: String,
    /// Where its chart is: oci://HOST/PATH without the chart's name, or https://HOST/PATH
    #[arg(long, value_name = "URL")]
    repository: String,
    /// A Secret in the namespace with a login for the repository (repeatable)
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,
    #[command(flatten)]
    consent: prompt::Consent,
    /// With --dry-run, print the objects for Git, without the Secret
    #[arg(short, long, value_enum, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Data>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self, options: registry::Options) -> Result<()> {
        let asks = self.consent.asks();
        let (api, namespace) = self.namespace.open().await?;
        let release = self.find(&api, &namespace).await?;
        let manifests = Manifests::objects(release.manifests.as_bytes());
        let manifests = manifests.map_err(|_| anyhow!("the release's manifests cannot be read"))?;
        managers::refuse_if_managed(&api, &namespace, &manifests).await?;

        let (plain, hidden) = secrets::set_apart(&release.values, &manifests);
        let secret = hidden.map(|values| self.secret(&namespace, &values)).transpose()?;
        let mut objects = self.groundwork(&api, &namespace, &release).await?;
        let subscription = self.subscription(&namespace, &release, plain, secret.as_ref());
        let id = ObjectId::of(&subscription);
        objects.push(subscription);
        let everything = Vec::from_iter(secret.iter().chain(&objects).cloned());
        for object in &everything {
            let id = ObjectId::of(object);
            ensure!(api.get_metadata(&id).await?.is_none(), "{id} exists already; delete it first");
        }
        let reviews = controller::preview::review(
            api.clone(),
            options,
            Vec::new(),
            everything.clone(),
            |_| {},
        );
        let review = reviews.await?.pop().context("the Subscription was not reviewed")?;
        self.describe(&review)?;
        if self.consent.dry_run {
            secret.iter().for_each(|secret| self.tell_of(&ObjectId::of(secret)));
            return print(self.output, &objects);
        }
        if asks {
            prompt::confirm(&format!("Take over {} {}?", release.chart, release.version))?;
        }
        let user = admin::whoami(&api).await?;
        for mut object in everything {
            if ObjectId::of(&object) == id {
                object
                    .map_mut("/metadata/annotations")
                    .insert(labels::CHANGED_BY.into(), json!(user));
            }
            create(&api, &object).await?;
        }
        let judge = |it: &Value| match condition(it, "Ready") {
            ready if reason(ready) == Some(Reason::Hazard) => {
                Progress::Failed(ready.text("/message").into())
            }
            // It is taken over as it is, also if it is not healthy.
            _ if it["status"]["installedVersion"].is_string() => Progress::Done,
            _ => progress(it, true),
        };
        self.patience.start(&api).follow(&id, &judge).await?;
        output::done(
            format_args!("{} {} is Keelson's, as {id}", release.chart, release.version),
            false,
        )
    }

    async fn find(&self, api: &Api, namespace: &str) -> Result<Release> {
        let (name, collection) = (&self.release, kind::SECRET.id(namespace, ""));
        let mut secrets = Vec::new();
        api.each(&collection, &release::selector(name), &mut |secret| secrets.push(secret)).await?;
        let found = Release::latest(&secrets).map_err(|why| anyhow!("release {name}: {why}"))?;
        let release = found.with_context(|| {
            format!(
                "Helm has no release {name} in {namespace}; see `helm list -n {namespace}`. {}",
                managers::OF_ARGO
            )
        })?;
        let (others, _) = api.page(&kind::SUBSCRIPTION.id(namespace, ""), "", None).await?;
        let twin = others.iter().find(|it| it["spec"]["name"] == release.chart).map(ObjectId::of);
        twin.map_or(Ok(release), |id| {
            Err(anyhow!("{id} has this chart already, and a namespace can have it once"))
        })
    }

    fn object(&self, kind: kind::Kind, namespace: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": namespace});
        compact(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata, "spec": spec}))
    }

    /// The CatalogSource, and an OperatorGroup if the namespace has none.
    async fn groundwork(
        &self,
        api: &Api,
        namespace: &str,
        release: &Release,
    ) -> Result<Vec<Value>> {
        let given = self.repository.trim().trim_end_matches('/');
        // Helm itself is given a registry's address with the chart's name.
        let repository =
            given.strip_suffix(&format!("/{}", release.chart)).filter(|_| given.starts_with(OCI));
        let helm = json!({"repository": repository.unwrap_or(given), "charts": [release.chart]});
        let spec = json!({"sourceType": "helm", "helm": helm, "secrets": self.pull_secret});
        let source = self.object(kind::CATALOG_SOURCE, namespace, &self.release, spec);
        let (groups, _) = api.page(&kind::OPERATOR_GROUP.id(namespace, ""), "", None).await?;
        let group = groups
            .is_empty()
            .then(|| self.object(kind::OPERATOR_GROUP, namespace, namespace, json!({})));
        Ok(group.into_iter().chain([source]).collect())
    }

    fn secret(&self, namespace: &str, values: &Value) -> Result<Value> {
        let name = names::of_object(&format!("{}-values", self.release));
        let mut secret = self.object(kind::SECRET, namespace, &name, Value::Null);
        secret.set("/stringData", json!({"values.yaml": to_yaml(values)?}));
        Ok(secret)
    }

    fn subscription(
        &self,
        namespace: &str,
        release: &Release,
        values: Value,
        secret: Option<&Value>,
    ) -> Value {
        let spec = json!({
            "name": release.chart,
            "source": self.release,
            "sourceNamespace": namespace,
            "channel": (!release.version.pre.is_empty()).then_some("preview"),
            "releaseName": self.release,
            "installPlanApproval": "Manual",
            "upgrade": {"approve": {"version": release.version}},
        });
        let mut subscription = self.object(kind::SUBSCRIPTION, namespace, &self.release, spec);
        subscription.set("/metadata/annotations", json!({labels::ADOPT: "true"}));
        if values != json!({}) {
            subscription.set("/spec/config/values", values);
        }
        if let Some(secret) = secret {
            let reference = json!({"name": secret["metadata"]["name"], "key": "values.yaml"});
            subscription.set("/spec/config/valuesFrom", json!([{"secretKeyRef": reference}]));
        }
        subscription
    }

    /// Fails if it could not be taken over. Standard output is left to the objects.
    fn describe(&self, review: &Review) -> Result<()> {
        output::warn_of(&review.warnings);
        review.problem.iter().try_for_each(|problem| Err(anyhow!("{problem}")))?;
        let hazards = review.hazards.iter().map(|it| format!("{}: {}", it.id, it.message));
        if self.output.is_some() {
            review.changes.iter().cloned().chain(hazards).for_each(output::note);
            return Ok(());
        }
        screen::section("Changes", &review.changes)?;
        screen::section("Hazards, which hold it until they are accepted", hazards)
    }

    fn tell_of(&self, ObjectId { namespace, name, .. }: &ObjectId) {
        output::note(format_args!(
            "Some values look secret, and are left out. Put them in the Secret {name}:\n  helm get \
             values -n {namespace} {} -o yaml | kubectl -n {namespace} create secret generic {name} \
             --from-file=values.yaml=/dev/stdin",
            self.release
        ));
    }
}
