//! A container's variables. A list may define a name twice, which server-side apply refuses.

use serde_json::Value;

use crate::json::Json;

/// `text` with `value` for each `$(name)`. Two dollar signs stand for one.
fn substitute(text: &str, name: &str, value: &str) -> String {
    let pieces = text.split("$$").map(|piece| piece.replace(&format!("$({name})"), value));
    Vec::from_iter(pieces).join("$$")
}

pub fn refers_to(variable: &Value, name: &str) -> bool {
    let text = variable.text("/value");
    substitute(text, name, "") != text
}

/// Leaves one definition of each name, and every variable with the value that it would have had.
pub fn flatten(variables: &mut Vec<Value>) {
    let mut rest = std::mem::take(variables).into_iter();
    while let Some(mut variable) = rest.next() {
        let (name, later) = (variable.text("/name").to_owned(), rest.as_mut_slice());
        let Some(last) = later.iter().position(|it| it["name"] == name) else {
            variables.push(variable);
            continue;
        };
        // A value that only the kubelet knows stays, under another name.
        let alias =
            variable.get("valueFrom").map(|_| format!("{name}_KEELSON_{}", variables.len()));
        let value = alias.as_ref().map_or(variable.text("/value").into(), |it| format!("$({it})"));
        let mut is_used = false;
        for user in later.iter_mut().take(last + 1).filter(|it| refers_to(it, &name)) {
            user.set("/value", substitute(user.text("/value"), &name, &value));
            is_used = true;
        }
        if let Some(alias) = alias.filter(|_| is_used) {
            variable.set("/name", alias);
            variables.push(variable);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_redefined_variable_keeps_its_meaning_for_those_that_use_it() {
        let from = json!({"secretKeyRef": {"name": "a", "key": "b"}});
        let mut variables = vec![
            json!({"name": "OPTS", "value": "-x"}),
            json!({"name": "KEY", "valueFrom": from}),
            json!({"name": "EARLY", "value": "$(OPTS) $$(OPTS)"}),
            json!({"name": "OPTS", "value": "$(OPTS) -y"}),
            json!({"name": "KEY", "value": "<$(KEY)>"}),
            json!({"name": "LATE", "value": "$(OPTS)"}),
        ];
        flatten(&mut variables);
        let expected = json!([
            {"name": "KEY_KEELSON_0", "valueFrom": from},
            {"name": "EARLY", "value": "-x $$(OPTS)"},
            {"name": "OPTS", "value": "-x -y"},
            {"name": "KEY", "value": "<$(KEY_KEELSON_0)>"},
            {"name": "LATE", "value": "$(OPTS)"},
        ]);
        assert_eq!(json!(variables), expected);
    }
}
