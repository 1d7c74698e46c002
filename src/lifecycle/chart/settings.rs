//! What a Subscription chooses of a chart besides its version: the release's name, and the values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::api::{Config, KeyReference, ObjectId, Reason, kind};
use crate::concealed::Concealed;
use crate::content::chart::values;
use crate::digest;
use crate::json::Json;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Account, Draft, Flow, Policy, Record, Revision, account, scope};
use crate::render::chart::Rendition;
use crate::render::rbac::named_rule;

const DEFAULT_KEY: &str = "values.yaml";

#[derive(Clone)]
pub struct Settings {
    pub release: String,
    pub values: Value,
    /// Those of them that no Secret has given.
    pub open_values: Value,
    pub concealed: Concealed,
}

impl Settings {
    /// `record` has the config to go by. Waits if a source of values is missing or invalid.
    pub fn of(draft: &Draft, record: &Record, policy: Option<&Policy>) -> Flow<Self> {
        let key = &record.key;
        // Another name makes other objects, so a Subscription that is made anew keeps it.
        let installed = record.current.as_ref().and_then(|it| Some(&*it.chart.as_ref()?.release));
        let named = policy.and_then(Policy::release_name);
        if let Some(name) = installed.filter(|name| named.is_some_and(|named| named != *name)) {
            return Err(Reason::InvalidSpec.because(format!(
                "spec.releaseName: the release is called {name}, and another name would replace \
                 all its objects. Put that back, or uninstall it first."
            )).into());
        }
        let release = named
            .or(installed)
            .or(draft.view.subscription(key).map(|subscription| subscription.name()));
        let release = release.unwrap_or(&key.package).into();
        let mut settings = Self {
            release,
            values: json!({}),
            open_values: json!({}),
            concealed: Concealed::default(),
        };
        for config in record.preset.iter().map(|preset| &preset.config).chain([&record.config]) {
            settings = settings.with(draft, &key.namespace, config)?;
        }
        Ok(settings)
    }

    fn with(mut self, draft: &Draft, namespace: &str, config: &Config) -> Flow<Self> {
        for (id, reference) in config.values_from.iter().flat_map(|it| it.objects(namespace)) {
            let found = read(draft, &id, reference)?;
            if id.is(kind::SECRET) {
                self.concealed = self.concealed.and_values(&found);
            } else {
                self.open_values = values::merged(self.open_values, &found);
            }
            self.values = values::merged(self.values, &found);
        }
        self.values = config.values.iter().fold(self.values, values::merged);
        self.open_values = config.values.iter().fold(self.open_values, values::merged);
        Ok(self)
    }

    /// With nothing but what these settings say.
    pub fn rendition(&self) -> Rendition {
        let values = digest::sha256(self.values.to_string());
        Rendition { release: self.release.clone(), values, ..Rendition::default() }
    }
}

fn read(draft: &Draft, id: &ObjectId, reference: &KeyReference) -> Flow<Value> {
    check_reader(draft, id)?;
    let key = reference.key.as_deref().filter(|key| !key.is_empty()).unwrap_or(DEFAULT_KEY);
    let found = draft.watch(id)?;
    let text = found.and_then(|object| {
        let [plain, encoded] =
            if id.is(kind::SECRET) { ["stringData", "data"] } else { ["data", "binaryData"] };
        let plain = object[plain][key].as_str().map(|text| text.as_bytes().to_vec());
        plain.or_else(|| BASE64_STANDARD.decode(object[encoded][key].as_str()?).ok())
    });
    let Some(text) = text else {
        let message = match found {
            None => format!("valuesFrom names {id}, which does not exist. Create it."),
            Some(object) => {
                let keys = object.at("/data").as_object().into_iter().flat_map(|it| it.keys());
                let keys = crate::wording::some_of(keys, 5);
                format!("valuesFrom names the key {key} of {id}, which has only these: {keys}.")
            }
        };
        return reference
            .optional
            .then(|| json!({}))
            .ok_or(Reason::ValuesNotFound.because(message).into());
    };
    let parse = if id.is(kind::SECRET) { values::parse_secret } else { values::parse };
    let parsed = draft.memo.get((id, key), text, |text| parse(text));
    Ok(parsed
        .map_err(|why| Reason::ValuesInvalid.because(format!("The key {key} of {id}: {why}.")))?)
}

/// Waits unless the account of `id`'s namespace, if that has one, could read it itself.
pub fn check_reader(draft: &Draft, id: &ObjectId) -> Flow<()> {
    let Some(name) = scope::of(draft, &id.namespace)?.service_account else { return Ok(()) };
    let account = Account { namespace: id.namespace.clone(), name };
    let reading = named_rule("", &format!("{}s", id.kind.to_lowercase()), &id.name, &["get"]);
    if account::held(draft, &account, &id.namespace, &|_| true)?.lacks(&[reading]).is_empty() {
        return Ok(());
    }
    draft.wake_in(account::RECHECK);
    let message =
        format!("ServiceAccount {} may not get {id}. Ask the cluster's admin.", account.name);
    Err(Reason::Forbidden.because(message).into())
}

/// The [`Rendition::settings`] that the Subscription asks for.
pub fn wanted(subject: &Subject, policy: &Policy) -> Flow<String> {
    Ok(Settings::of(subject, &subject.record, Some(policy))?.rendition().settings())
}

/// The chart that runs or is on its way in, if it has other settings than are asked for. A way back
/// and an adoption are seen to their end first.
pub fn outdated<'a>(subject: &'a Subject, policy: &Policy) -> Flow<Option<&'a Revision>> {
    let record = &subject.record;
    let is_going_back = record.target.iter().any(|target| target.rollback && !target.stalled);
    let active = record.active().filter(|_| !is_going_back && !record.is_adopting());
    let Some((revision, chart)) = active.and_then(|it| Some((it, it.chart.as_ref()?))) else {
        return Ok(None);
    };
    Ok((chart.settings() != wanted(subject, policy)?).then_some(revision))
}
