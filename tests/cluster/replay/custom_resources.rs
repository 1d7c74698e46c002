//! The objects that a replay stores, and what has become of them.

use std::collections::BTreeSet;

use super::generate;
use crate::support::*;

/// An object as it was last read.
pub struct Stored {
    pub crd: String,
    pub object: Value,
    schema: Value,
    /// The fields that the API server would refuse in a new object.
    faults: Vec<(String, String)>,
}

fn version(crd: &Value, is_it: impl Fn(&Value) -> bool) -> Option<&Value> {
    crd["spec"]["versions"].items().iter().find(|it| it["served"] == true && is_it(it))
}

fn main_version(crd: &Value) -> Option<&Value> {
    version(crd, |it| it["storage"] == true).or(version(crd, |_| true))
}

fn collection(place: &Namespace, crd: &Value, version: &Value) -> (String, String) {
    let api_version = format!("{}/{}", crd["spec"]["group"].text(), version["name"].text());
    let within = if crd["spec"]["scope"] == "Namespaced" {
        format!("/namespaces/{}", place.name)
    } else {
        String::new()
    };
    (format!("/apis/{api_version}{within}/{}", crd["spec"]["names"]["plural"].text()), api_version)
}

/// Stores an object with every field set. If the CRD's rules refuse it, they are lifted meanwhile,
/// as if it were older than they are. The operator must be suspended.
pub fn store(place: &Namespace, crd: &Value, name: &str) -> Result<Stored, String> {
    let (api, version) = (&place.cluster.api, main_version(crd).ok_or("it serves no version")?);
    let ((path, api_version), schema) =
        (collection(place, crd, version), &version["schema"]["openAPIV3Schema"]);
    let mut object = generate::value(schema);
    object["metadata"] = json!({"name": name});
    object =
        merged(object, json!({"apiVersion": api_version, "kind": crd["spec"]["names"]["kind"]}));
    let write = || {
        api.send("POST", &path, &object).or_else(|error| {
            if error.contains("already exists") { Ok(Value::Null) } else { Err(error) }
        })?;
        if version["subresources"]["status"].exists() && object["status"].exists() {
            api.send(
                "PATCH",
                &format!("{path}/{name}/status"),
                &json!({"status": object["status"]}),
            )?;
        }
        Ok(())
    };
    let faults = eventually("the CRD to be served", || api.faults(&path, &object));
    if write().is_err() {
        let mut versions = crd["spec"]["versions"].clone();
        for version in versions.as_array_mut().into_iter().flatten() {
            let schema = &mut version["schema"]["openAPIV3Schema"];
            *schema = generate::lenient(schema);
        }
        place.patch(CRD, crd.name(), json!({"spec": {"versions": versions}}));
        eventually("the object to be taken", write);
        place.patch(CRD, crd.name(), json!({"spec": {"versions": crd["spec"]["versions"]}}));
    }
    let object = api.send("GET", &format!("{path}/{name}"), &Value::Null)?;
    Ok(Stored { crd: crd.name().into(), object, schema: schema.clone(), faults })
}

/// What has become of an object.
#[derive(Debug, Default)]
pub struct Fate {
    pub values: usize,
    /// Paths, written as in a hazard.
    pub lost: Vec<String>,
    pub mistyped: Vec<String>,
    /// What the API server would refuse now, and did not before.
    pub refused: Vec<String>,
}

impl Stored {
    /// Writes it in each version that `old` did not serve, as kubectl would in the newest.
    pub fn touch_in_new_versions(&self, place: &Namespace, old: &Value) {
        let crd = place.get(CRD, &self.crd);
        let is_new = |it: &&Value| {
            it["served"] == true && version(old, |known| known["name"] == it["name"]).is_none()
        };
        let is_converted = crd["spec"]["conversion"]["strategy"] == "Webhook";
        let versions = crd["spec"]["versions"].items().iter();
        let mut versions = Vec::from_iter(versions.filter(|_| !is_converted).filter(is_new));
        // A default may stand in for a value that was pruned. Only once it is stored must it stay.
        let last = main_version(&crd).filter(|main| versions.iter().any(|it| it != main));
        versions.extend(last);
        for version in versions {
            let path = format!("{}/{}", collection(place, &crd, version).0, self.object.name());
            let label = json!({"metadata": {"labels": {"touched": version["name"]}}});
            // A write that is refused loses nothing.
            drop(place.cluster.api.send("PATCH", &path, &label));
        }
    }

    /// Reads it again, and goes on from what it finds.
    pub fn follow(&mut self, place: &Namespace) -> Result<Fate, String> {
        let (api, crd) = (&place.cluster.api, place.get(CRD, &self.crd));
        let is_same = |it: &Value| {
            self.object["apiVersion"].text().ends_with(&format!("/{}", it["name"].text()))
        };
        let version =
            version(&crd, is_same).or(main_version(&crd)).ok_or("it serves no version")?;
        let (path, schema) =
            (collection(place, &crd, version).0, &version["schema"]["openAPIV3Schema"]);
        let now = api.send("GET", &format!("{path}/{}", self.object.name()), &Value::Null)?;
        let mut fate = Fate::default();
        for (name, value) in self.object.as_object().into_iter().flatten() {
            if !["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
                let schemas = [&self.schema, schema].map(|it| &it["properties"][name]);
                fate.compare(name, [value, &now[name]], schemas);
            }
        }
        let mut twin = now.clone();
        twin["metadata"] = json!({"name": format!("{}-twin", now.name())});
        // A write needs the conversion webhook, which nothing serves here.
        let faults = api.faults(&path, &twin).unwrap_or_default();
        let known = BTreeSet::from_iter(self.faults.iter().map(|(field, _)| field));
        // The server runs no rule on an object that has certain other faults.
        let is_new = |(field, why): &&(String, String)| {
            !known.contains(field) || why.contains("rules were not checked")
        };
        fate.refused =
            faults.iter().filter(is_new).map(|(field, why)| format!("{field}: {why}")).collect();
        (self.object, self.schema, self.faults) = (now, schema.clone(), faults);
        Ok(fate)
    }
}

impl Fate {
    fn compare(&mut self, path: &str, [before, after]: [&Value; 2], schemas: [&Value; 2]) {
        let fits = match (schemas[1]["type"].text(), before) {
            ("", _) => {
                schemas[1]["x-kubernetes-int-or-string"] != true
                    || before.is_string()
                    || before.is_number()
            }
            ("integer" | "number", Value::Number(_))
            | ("string", Value::String(_))
            | ("boolean", Value::Bool(_)) => true,
            (kind, value) => {
                (kind == "array" && value.is_array()) || (kind == "object" && value.is_object())
            }
        };
        match before {
            // A default is nobody's data.
            _ if *before == schemas[0]["default"] && !after.exists() => {}
            _ if !fits => self.mistyped.push(path.into()),
            Value::Object(fields) if !fields.is_empty() => {
                for (name, value) in fields {
                    let schemas = schemas.map(|it| {
                        it["properties"].get(name).unwrap_or(&it["additionalProperties"])
                    });
                    self.compare(&format!("{path}.{name}"), [value, &after[name]], schemas);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.compare(
                        &format!("{path}[{index}]"),
                        [item, &after[index]],
                        schemas.map(|it| &it["items"]),
                    );
                }
            }
            _ => {
                self.values += 1;
                let is_kept = before == after || (before.is_object() && after.is_object());
                self.lost.extend((!is_kept).then(|| path.into()));
            }
        }
    }
}
