//! What the API server does to an object before it validates it: prune, then default.

use serde_json::Value;

use super::finding::{Finding, Harm, Path};
use super::schema::Schema;

/// Changes `object` as the server would, and returns what is lost.
///
/// `previous` is the schema under which the object was stored, whose defaults are nobody's data.
pub fn apply(schema: &Schema, previous: Option<&Schema>, object: &mut Value) -> Vec<Finding> {
    let mut lost = Vec::new();
    let previous = previous.unwrap_or_else(|| Schema::anything());
    settle(Path::Root, schema, previous, object, &mut lost);
    lost
}

fn settle(
    path: Path,
    schema: &Schema,
    previous: &Schema,
    value: &mut Value,
    lost: &mut Vec<Finding>,
) {
    if value.is_null() && !schema.nullable {
        *value = schema.default.clone().unwrap_or_default();
        if !value.is_null() {
            lost.push(path.finding(Harm::Lost, "is replaced by a default, as it may not be null"));
        }
    }
    // Validation reports a value of the wrong type, once and as a whole.
    if !schema.has_type_for(value) {
        return;
    }
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                settle(Path::Item(&path, index), schema.item(), previous.item(), item, lost);
            }
        }
        Value::Object(fields) => {
            fields.retain(|name, value| {
                let path = Path::Field(&path, name);
                let previous = previous.field(name).unwrap_or_else(|| Schema::anything());
                let Some(field) = schema.field(name) else {
                    if holds_data(value, previous) {
                        let detail = "is removed, and its value would be lost";
                        lost.push(path.finding(Harm::Lost, detail));
                    }
                    return false;
                };
                settle(path, field, previous, value, lost);
                field.nullable || !value.is_null()
            });
            for (name, field) in &schema.properties {
                if let Some(default) = field.default.as_ref().filter(|_| !fields.contains_key(name))
                {
                    let value = fields.entry(name).or_insert(default.clone());
                    settle(path, field, field, value, &mut Vec::new());
                }
            }
        }
        _ => {}
    }
}

/// Whether a value says more than its absence would.
fn holds_data(value: &Value, schema: &Schema) -> bool {
    match value {
        _ if schema.default.as_ref() == Some(value) => false,
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        // An empty object can be a switch, as in `tls: {}`.
        Value::Object(fields) if !fields.is_empty() => (fields.iter()).any(|(name, value)| {
            (schema.properties.get(name)).is_none_or(|field| holds_data(value, field))
        }),
        _ => true,
    }
}
