mod aws;
mod soundness;

use serde_json::json;

use super::*;

fn version(name: &str, storage: bool, spec: &Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

fn crd(versions: &[Value]) -> Value {
    json!({"spec": {"scope": "Namespaced", "versions": versions}})
}

fn with_spec(spec: &Value) -> Value {
    crd(&[version("v1", true, spec)])
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// `schema` with the keywords of `more`.
fn and(schema: &Value, more: Value) -> Value {
    let mut schema = schema.clone();
    schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    schema
}

fn findings(old: &Value, new: &Value, spec: &Value) -> Vec<String> {
    let risk = Risk::between(&with_spec(old), &with_spec(new));
    let risk = risk.unwrap_or_else(|| panic!("no risk from {old} to {new}"));
    let stored =
        json!({"apiVersion": "g/v1", "kind": "K", "metadata": {"name": "a"}, "spec": spec});
    let found = risk.check("v1", &stored);
    found.iter().map(|finding| format!("{:?} {}", finding.harm, finding.path)).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_risk_can_cross_threads() {
    let risk =
        Risk::between(&with_spec(&json!({"type": "string"})), &with_spec(&object(json!({}))));
    let versions =
        std::thread::scope(|scope| scope.spawn(|| risk.as_ref().unwrap().versions()).join());
    assert_eq!(versions.unwrap(), ["v1"]);
}

#[test]
fn harmless_changes_are_no_risk() {
    let text = json!({"type": "string"});
    let base = object(json!({"a": text}));
    let immutable = json!({"x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    for (old, new) in [
        (text.clone(), and(&text, json!({"description": "new", "default": "x", "nullable": true}))),
        (and(&text, json!({"enum": ["a"]})), and(&text, json!({"enum": ["b", "a"]}))),
        (
            and(&text, json!({"maxLength": 5, "pattern": "a"})),
            and(&text, json!({"maxLength": 6, "minLength": 0})),
        ),
        (
            text.clone(),
            json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, text]}),
        ),
        (
            json!({"type": "integer", "format": "int32"}),
            json!({"type": "number", "format": "double"}),
        ),
        (text.clone(), and(&text, immutable)),
        (base.clone(), object(json!({"a": text, "b": and(&base, json!({"required": ["a"]}))}))),
        (
            base.clone(),
            and(
                &object(json!({"a": text, "b": {"type": "string", "default": "x"}})),
                json!({"required": ["b"]}),
            ),
        ),
        (and(&base, json!({"required": ["a"]})), base.clone()),
        (base.clone(), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})),
        (base.clone(), json!({"type": "object", "additionalProperties": text})),
    ] {
        assert!(Risk::between(&with_spec(&old), &with_spec(&new)).is_none(), "{old} to {new}");
    }
}

#[test]
fn stricter_validation_rejects_only_the_values_that_break_it() {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let pair = object(json!({"a": number, "b": number}));
    let list = json!({"type": "array", "items": pair});
    let by_key = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]});
    let one_of = json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let rule = json!({"x-kubernetes-validations": [{"rule": "self.a <= self.b"}]});
    for (old, more, good, bad) in [
        (&text, json!({"enum": ["a"]}), json!("a"), json!("b")),
        (&text, json!({"pattern": "^\\d+$"}), json!("12"), json!("1a")),
        (&text, json!({"maxLength": 2}), json!("éé"), json!("abc")),
        (&text, json!({"format": "date-time"}), json!("2026-01-02T03:04:05Z"), json!("today")),
        (&text, json!({"format": "byte"}), json!("YQ=="), json!("a!")),
        (&number, json!({"minimum": 1, "exclusiveMinimum": true}), json!(1.5), json!(1)),
        (&number, json!({"multipleOf": 0.1}), json!(0.3), json!(0.35)),
        (&list, json!({"minItems": 1}), json!([{}]), json!([])),
        (&list, by_key, json!([{"a": 1}, {"a": 2}]), json!([{"a": 1}, {"a": 1, "b": 2}])),
        (&pair, one_of, json!({"a": 1}), json!({"a": 1, "b": 2})),
        (&pair, rule, json!({"a": 1, "b": 2}), json!({"a": 3, "b": 2})),
    ] {
        let new = and(old, more);
        assert_eq!(findings(old, &new, &good), NOTHING, "{new}");
        assert_eq!(findings(old, &new, &bad), ["Rejected spec"], "{new}");
    }
}

#[test]
fn a_rule_that_only_the_server_can_judge_is_said_to_be_unchecked() {
    let text = json!({"type": "string"});
    for rule in ["isQuantity(self)", "self.__namespace__ != ''", "self.("] {
        let new = and(&text, json!({"x-kubernetes-validations": [{"rule": rule}]}));
        assert_eq!(findings(&text, &new, &json!("much")), ["Unchecked spec"], "{rule}");
    }
}

#[test]
fn rewriting_is_checked_from_every_stored_version_even_one_that_is_not_served() {
    let full = object(json!({"a": {"type": "string"}}));
    let mut live = crd(&[version("v1", false, &full), version("v2", true, &object(json!({})))]);
    live["status"] = json!({"storedVersions": ["v1", "v2"]});
    assert!(Risk::between(&live, &live).is_none());
    let risk = Risk::of(&live, &live, true).unwrap();
    assert_eq!(risk.check("v1", &json!({"spec": {"a": "x"}}))[0].harm, Harm::Lost);
    assert!(risk.check("v1", &json!({"spec": {}})).is_empty());

    live["spec"]["versions"][0]["served"] = json!(false);
    let risk = Risk::of(&live, &live, true).unwrap();
    assert_eq!(risk.check("v2", &json!({"spec": {}}))[0].harm, Harm::Lost);
}

#[test]
fn a_newly_required_field_rejects_objects_that_lack_it() {
    let item = object(json!({"key": {"type": "string", "nullable": true}}));
    let strict = and(&object(json!({"key": {"type": "string"}})), json!({"required": ["key"]}));
    let list = |items| json!({"type": "array", "items": items});
    let stored = json!([{"key": "a"}, {}, {"key": null}]);
    assert_eq!(
        findings(&list(item), &list(strict), &stored),
        ["Rejected spec[1].key", "Rejected spec[2].key"]
    );
}

#[test]
fn a_dropped_or_retyped_field_loses_only_real_values() {
    let text = json!({"type": "string"});
    let defaulted = json!({"type": "string", "default": "auto"});
    let old = object(
        json!({"gone": text, "mode": defaulted, "box": object(json!({"a": text, "b": defaulted})), "id": text}),
    );
    let new = object(json!({"id": {"type": "integer"}}));
    assert_eq!(findings(&old, &new, &json!({"mode": "auto", "box": {"b": "auto"}})), NOTHING);
    assert_eq!(
        findings(&old, &new, &json!({"gone": "", "mode": "manual", "box": {"a": "x"}, "id": "7"})),
        ["Lost spec.box", "Lost spec.gone", "Lost spec.id", "Lost spec.mode"]
    );
    let either = json!({"x-kubernetes-int-or-string": true});
    assert_eq!(findings(&either, &text, &json!("50%")), NOTHING);
    assert_eq!(findings(&either, &text, &json!(5)), ["Lost spec"]);
}

#[test]
fn unknown_fields_count_where_they_were_kept() {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let typed = object(json!({"size": {"type": "integer"}}));
    let stored = json!({"size": "big", "extra": {"a": 1}});
    assert_eq!(findings(&open, &typed, &stored), ["Lost spec.extra", "Lost spec.size"]);
    assert_eq!(findings(&open, &and(&typed, open.clone()), &stored), ["Lost spec.size"]);

    let mut legacy = with_spec(&typed);
    legacy["spec"]["preserveUnknownFields"] = true.into();
    let risk = Risk::between(&legacy, &with_spec(&typed)).unwrap();
    let found = risk.check("v1", &json!({"metadata": {"name": "a"}, "spec": {"extra": 1}}));
    assert_eq!(Vec::from_iter(found.iter().map(|finding| &finding.path)), ["spec.extra"]);
}

#[test]
fn what_the_server_drops_besides_unknown_fields_is_lost_too() {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let map = json!({"type": "object", "additionalProperties": true});
    let stored = json!({"a": {"b": 1}, "c": [[{"d": 1}]], "e": "x"});
    assert_eq!(findings(&open, &map, &stored), ["Lost spec.a.b", "Lost spec.c[0][0].d"]);
    assert!(Risk::between(&with_spec(&map), &with_spec(&open)).is_none());

    let embedded = and(&open, json!({"x-kubernetes-embedded-resource": true}));
    let stored = json!({"kind": "K", "metadata": {"labels": {"a": "b"}, "mine": 1}});
    assert_eq!(findings(&open, &embedded, &stored), ["Lost spec.metadata.mine"]);

    let [nullable, defaulted] = [json!({"nullable": true}), json!({"default": "x"})]
        .map(|more| object(json!({"a": and(&json!({"type": "string"}), more)})));
    assert_eq!(findings(&nullable, &defaulted, &json!({"a": null})), ["Lost spec.a"]);
}

#[test]
fn what_was_invalid_already_is_not_blamed_on_the_upgrade() {
    let field = |limit: u8| json!({"type": "string", "maxLength": limit});
    let schema = |limit| {
        and(
            &object(json!({"a": field(limit), "b": field(limit), "c": field(9)})),
            json!({"required": ["c"]}),
        )
    };
    assert_eq!(findings(&schema(3), &schema(2), &json!({"a": "long", "b": 1})), NOTHING);
    assert_eq!(
        findings(&schema(3), &schema(2), &json!({"a": "long", "b": "abc"})),
        ["Rejected spec.b"]
    );
}

#[test]
fn of_the_operators_own_status_only_a_new_type_holds_a_plan() {
    let with_status = |status: Value, subresources: Value| {
        let mut crd = with_spec(&object(json!({})));
        let version = &mut crd["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
        version["subresources"] = subresources;
        crd
    };
    let (text, own) = (json!({"type": "string"}), json!({"status": {}}));
    let old = with_status(object(json!({"id": text})), own.clone());
    let renamed = and(&object(json!({"arn": text})), json!({"required": ["arn"]}));
    let risk = Risk::between(&old, &with_status(renamed.clone(), own.clone())).unwrap();
    assert!(risk.only_drops_status());
    let found = risk.check("v1", &json!({"status": {"id": "a"}}));
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.harm)), [Harm::LostStatus]);
    assert!(!Risk::between(&old, &with_status(renamed, Value::Null)).unwrap().only_drops_status());
    let retyped = with_status(object(json!({"id": {"type": "integer"}})), own);
    let found = Risk::between(&old, &retyped).unwrap().check("v1", &json!({"status": {"id": "a"}}));
    assert_eq!(
        found[0].to_string(),
        "status.id is retyped to integer, and its value would be lost"
    );
}

#[test]
fn findings_are_few_and_never_quote_a_stored_value() {
    let list = |items| with_spec(&json!({"type": "array", "items": items}));
    let text = json!({"type": "string"});
    for new in [
        json!({"enum": ["a"]}),
        json!({"pattern": "^a"}),
        json!({"format": "uuid"}),
        json!({"type": "object"}),
    ] {
        let risk = Risk::between(&list(text.clone()), &list(and(&text, new))).unwrap();
        let found = risk.check("v1", &json!({"spec": vec!["hunter2"; 100]}));
        assert_eq!(found.len(), MAX_FINDINGS);
        assert!(!format!("{found:?}").contains("hunter2"));
    }
}

#[test]
fn objects_must_fit_a_new_version_unless_a_webhook_converts_them() {
    let text = json!({"type": "string"});
    let (before, after) = (object(json!({"old": text})), object(json!({"new": text})));
    let old = crd(&[version("v1alpha1", true, &before)]);
    let mut added = crd(&[version("v1alpha1", true, &before), version("v1", false, &after)]);
    let risk = Risk::between(&old, &added).unwrap();
    assert_eq!(risk.check("v1alpha1", &json!({"spec": {"old": "x"}}))[0].harm, Harm::Lost);
    assert!(Risk::between(&added, &added).is_none());
    added["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert!(Risk::between(&old, &added).is_none());

    let mut moved = crd(&[version("v1alpha1", false, &before), version("v1", true, &after)]);
    let risk = Risk::between(&old, &moved).unwrap();
    assert_eq!(risk.versions(), ["v1alpha1"]);
    assert_eq!(risk.check("v1alpha1", &json!({"spec": {"old": "x"}}))[0].harm, Harm::Lost);
    moved["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert!(Risk::between(&old, &moved).is_none());
}

#[test]
fn changes_are_short_lines_with_additions_last() {
    let text = json!({"type": "string"});
    let before = object(json!({"b": text, "c": text, "d": text}));
    let after = and(
        &object(json!({"a": text, "c": {"type": "integer"}, "d": text})),
        json!({"required": ["d"]}),
    );
    let old = crd(&[version("v1alpha1", false, &before), version("v1", true, &before)]);
    let new = crd(&[version("v1", false, &after), version("v2", true, &after)]);
    assert_eq!(changes(&old, &old), NOTHING);
    assert_eq!(
        changes(&old, &new),
        [
            "version v1alpha1 removed",
            "version v2 added",
            "version v2 becomes the storage version",
            "v1: spec.b removed",
            "v1: spec.c retyped from string to integer",
            "v1: spec.d now required",
            "v1: spec.a added",
        ]
    );
    let many = object(Value::from_iter((0..100).map(|n| (format!("f{n}"), text.clone()))));
    let lines = changes(&with_spec(&object(json!({}))), &with_spec(&many));
    assert_eq!(lines[MAX_CHANGES - 1..], ["and 61 more changes"]);
}
