//! The namespace that is installed into, what it still needs, and how an install in it stands.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Command;
use crate::api::{ObjectId, Reason, kind};
use crate::cli::output;
use crate::cli::waiting::{Progress, condition, is_answered, reason};
use crate::cluster::Api;
use crate::json::{Json, compact};
use crate::render::Targets;

pub struct Site<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    /// Those that are there already.
    pub subscriptions: Vec<Value>,
    pub flags: &'a Command,
}

/// The namespaces to watch, of which none stands for all.
type Names = BTreeSet<String>;

/// A package and the install modes that it supports. With none, they are not known.
pub type Modes<'a> = (&'a str, Vec<String>);

impl Site<'_> {
    pub fn object(&self, kind: kind::Kind, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        compact(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata, "spec": spec}))
    }

    /// `spec`, with what the flags add to every Subscription.
    pub fn subscription(&self, name: &str, mut spec: Value) -> Value {
        let secrets = Vec::from_iter(self.flags.pull_secret.iter().map(|it| json!({"name": it})));
        spec.set("/config", (!secrets.is_empty()).then(|| json!({"imagePullSecrets": secrets})));
        spec.set("/preset", self.flags.preset.clone());
        self.object(kind::SUBSCRIPTION, name, spec)
    }

    /// A tenant may use an object without being allowed to read it.
    pub async fn is_missing(&self, id: &ObjectId) -> Result<bool> {
        match self.api.get_metadata(id).await {
            Err(error) if error.is_forbidden() => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Looks for the objects that the flags name.
    pub async fn check_flags(&self) -> Result<()> {
        for name in self.flags.target_namespace.iter().filter(|name| *name != self.namespace) {
            if self.is_missing(&kind::NAMESPACE.id("", name)).await? {
                output::warn(format_args!("the target namespace {name} does not exist"));
            }
        }
        if let Some(name) = self.flags.preset.as_ref().filter(|name| !name.is_empty())
            && self.is_missing(&kind::CONFIG_MAP.id(self.namespace, name)).await?
        {
            let lack = format!(
                "the preset {name} does not exist; create it first: kubectl -n {} create \
                 configmap {name} --from-file=config=FILE",
                self.namespace
            );
            // Printed objects may be applied along with the preset.
            ensure!(self.flags.dry_run, "{lack}");
            output::warn(lack);
        }
        Ok(())
    }

    /// The namespace and the OperatorGroup, as far as they are missing.
    pub async fn groundwork(&self, operators: &[Modes<'_>]) -> Result<Vec<Value>> {
        let Self { api, namespace, flags, .. } = self;
        let (groups, _) = api.page(&kind::OPERATOR_GROUP.id(namespace, ""), "", None).await?;
        let asked = Names::from_iter(flags.target_namespace.iter().cloned());
        match &groups[..] {
            [] => {}
            [group] => return self.check_group(group, &asked, operators).map(|()| Vec::new()),
            _ => bail!("namespace {namespace} has several OperatorGroups; delete all but one"),
        }
        let targets = self.choose_targets(asked, operators)?;
        let mut objects = Vec::new();
        if self.is_missing(&kind::NAMESPACE.id("", self.namespace)).await? {
            let metadata = json!({"name": self.namespace});
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        let spec = json!({"targetNamespaces": targets});
        objects.push(self.object(kind::OPERATOR_GROUP, self.namespace, spec));
        Ok(objects)
    }

    /// Why one of `operators` cannot watch `targets`.
    fn misfit(&self, targets: &Names, operators: &[Modes]) -> Option<String> {
        let targets =
            if targets.is_empty() { Targets::All } else { Targets::Only(targets.clone()) };
        let needed = targets.install_modes(self.namespace);
        operators.iter().filter(|(_, modes)| !modes.is_empty()).find_map(|(package, modes)| {
            let lacking = needed.iter().find(|mode| !modes.iter().any(|own| own == *mode))?;
            Some(format!("{package} supports {} and not {lacking}", modes.join(", ")))
        })
    }

    fn choose_targets(&self, asked: Names, operators: &[Modes]) -> Result<Names> {
        let own = BTreeSet::from([self.namespace.to_owned()]);
        let is_open = asked.is_empty();
        match self.misfit(&asked, operators) {
            None => Ok(asked),
            Some(_) if is_open && self.misfit(&own, operators).is_none() => Ok(own),
            Some(why) => bail!(
                "no OperatorGroup fits: {why}; choose what to watch with --target-namespace, or \
                 install each in a namespace of its own"
            ),
        }
    }

    fn check_group(&self, group: &Value, asked: &Names, operators: &[Modes]) -> Result<()> {
        let name = format!("OperatorGroup {}/{}", self.namespace, group.text("/metadata/name"));
        let has_selector = !group.at("/spec/selector").is_null();
        let named = match group.items("/spec/targetNamespaces") {
            [] if has_selector => group.items("/status/namespaces"),
            named => named,
        };
        let mut targets = BTreeSet::from_iter(named.iter().map(|it| it.text("").to_owned()));
        targets.remove("");
        ensure!(
            asked.is_empty() || *asked == targets,
            "{name} has other targets than --target-namespace; edit it, or use another namespace"
        );
        match self.misfit(&targets, operators) {
            Some(why) if !(has_selector && named.is_empty()) => {
                bail!("{name} does not fit: {why}; edit it, or use another namespace")
            }
            _ => Ok(()),
        }
    }
}

pub async fn create(api: &Api, object: &Value) -> Result<()> {
    let id = ObjectId::of(object);
    match api.create(object).await {
        Ok(_) => output::note(format_args!("created {id}")),
        // Another install into the same new namespace has come first.
        Err(error) if error.is_conflict() => output::note(format_args!("{id} exists already")),
        Err(error) => bail!(error),
    }
    Ok(())
}

/// How a Subscription's install stands. `is_ours` says whether a failure is of this very attempt.
pub fn progress(subscription: &Value, is_ours: bool) -> Progress {
    let hopeless = [
        Reason::CannotAdopt,
        Reason::DuplicateSubscription,
        Reason::HookFailed,
        Reason::InvalidSpec,
        Reason::RecordUnreadable,
        Reason::RenderFailed,
        Reason::UnsupportedOperatorGroup,
        Reason::ValuesInvalid,
    ];
    let for_a_person = [
        Reason::ConfigMissing,
        Reason::Hazard,
        Reason::Rejected,
        Reason::ServiceAccountNotFound,
        Reason::Suspended,
        Reason::ValuesNotFound,
    ];
    let [ready, failure, refusal] =
        ["Ready", "InstallPlanFailed", "ResolutionFailed"].map(|it| condition(subscription, it));
    let message = |of: &Value| of.text("/message").to_owned();
    match () {
        () if !is_answered(subscription) => Progress::Unanswered,
        () if ready["status"] == "True" => Progress::Done,
        () if is_ours && failure["status"] == "True" => Progress::Failed(message(failure)),
        () if reason(refusal) == Some(Reason::ConstraintsNotSatisfiable) => {
            Progress::Failed(message(refusal))
        }
        () if hopeless.map(Some).contains(&reason(ready)) => Progress::Failed(message(ready)),
        () if for_a_person.map(Some).contains(&reason(ready)) => Progress::Held(message(ready)),
        () => Progress::waiting(ready),
    }
}
