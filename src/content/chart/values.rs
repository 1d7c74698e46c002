//! A chart's values, as people write them and as Helm combines them.

use serde_json::{Value, json};

use crate::content::document;
use crate::json::Json;

/// The values in a file.
pub fn parse(text: &[u8]) -> Result<Value, String> {
    merge_all(document::parse(text).map_err(|error| error.to_string())?)
}

/// Likewise, but the error quotes none of the file.
pub fn parse_secret(text: &[u8]) -> Result<Value, String> {
    merge_all(document::parse(text).map_err(|error| match error.line() {
        Some(line) => format!("it is not valid YAML at line {line}"),
        None => "it is not valid YAML".into(),
    })?)
}

fn merge_all(documents: Vec<Value>) -> Result<Value, String> {
    documents.iter().try_fold(json!({}), |values, document| match document {
        Value::Object(_) => Ok(merged(values, document)),
        _ => Err("it must be a mapping, such as `replicas: 2`".into()),
    })
}

/// `over` laid on `base`, as a later `--values` is. A null stays, to remove the chart's default.
pub fn merged(base: Value, over: &Value) -> Value {
    let (Value::Object(mut fields), Value::Object(others)) = (base, over) else {
        return over.clone();
    };
    for (name, other) in others {
        let field = fields.remove(name).unwrap_or_default();
        fields.insert(name.clone(), merged(field, other));
    }
    Value::Object(fields)
}

/// Sets what Helm's `--set` would: `a.b=1,c[0]=x,d={y,z}`. A backslash takes the next character as it is.
pub fn assign(values: &mut Value, assignments: &str) -> Result<(), String> {
    for assignment in split(assignments, ',', true) {
        let path = split(assignment, '=', false)[0];
        let text = assignment.get(path.len() + 1..).filter(|_| !path.is_empty());
        let text = text.ok_or_else(|| format!("{assignment:?} is not of the form KEY=VALUE"))?;
        let slot = split(path, '.', false).into_iter().try_fold(&mut *values, descend)?;
        *slot = match text.strip_prefix('{').and_then(|list| list.strip_suffix('}')) {
            Some("") => json!([]),
            Some(list) => split(list, ',', false).into_iter().map(scalar).collect(),
            None => scalar(text),
        };
    }
    Ok(())
}

fn split(text: &str, separator: char, keeps_lists: bool) -> Vec<&str> {
    let (mut is_escaped, mut is_in_list, mut before) = (false, false, ' ');
    let separates = |character: char| {
        let is_plain = !std::mem::replace(&mut is_escaped, false);
        is_escaped = is_plain && character == '\\';
        is_in_list = match character {
            '{' if is_plain && before == '=' => keeps_lists,
            '}' if is_plain => false,
            _ => is_in_list,
        };
        before = character;
        is_plain && !is_in_list && character == separator
    };
    text.split(separates).collect()
}

fn descend<'a>(mut slot: &'a mut Value, step: &str) -> Result<&'a mut Value, String> {
    let mut parts = split(step, '[', false).into_iter();
    let name = unescaped(parts.next().unwrap_or_default());
    slot = slot.map_mut("").entry(name).or_insert(Value::Null);
    for part in parts {
        let index = part.strip_suffix(']').and_then(|index| index.parse::<u16>().ok());
        let index = usize::from(index.ok_or_else(|| format!("{step:?} has no valid index"))?);
        let items = slot.list_mut("");
        items.resize(items.len().max(index + 1), Value::Null);
        slot = &mut items[index];
    }
    Ok(slot)
}

fn unescaped(text: &str) -> String {
    let mut is_escaped = false;
    let stays = |character: &char| {
        is_escaped = !is_escaped && *character == '\\';
        !is_escaped
    };
    text.chars().filter(stays).collect()
}

/// As for Helm, only whole numbers with no leading zero are numbers.
fn scalar(text: &str) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ => match text.parse::<i64>() {
            Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
            _ => unescaped(text).into(),
        },
    }
}
