//! The comparison of schemas may raise an alarm too many, but never one too few.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn schemas() -> impl Strategy<Value = Value> {
    let kinds = select(vec![
        json!({"type": "string"}),
        json!({"type": "string", "maxLength": 1}),
        json!({"type": "string", "enum": ["x"], "default": "x"}),
        json!({"type": "string", "nullable": true}),
        json!({"type": "integer", "minimum": 1}),
        json!({"type": "number"}),
        json!({"x-kubernetes-int-or-string": true}),
        json!({"x-kubernetes-preserve-unknown-fields": true}),
        json!({"type": "object", "additionalProperties": true}),
    ]);
    kinds.prop_recursive(2, 4, 2, |inner| {
        let marks = select(vec![
            json!({}),
            json!({"required": ["a"]}),
            json!({"x-kubernetes-preserve-unknown-fields": true}),
        ]);
        let fields = btree_map("[ab]", inner.clone(), 0..3).prop_map(Value::from_iter);
        prop_oneof![
            3 => (fields, marks).prop_map(|(fields, marks)| and(&object(fields), marks)),
            1 => inner.clone().prop_map(|each| json!({"type": "object", "additionalProperties": each})),
            1 => inner.prop_map(|each| json!({"type": "array", "items": each})),
        ]
    })
}

fn values() -> impl Strategy<Value = Value> {
    let leaves = select(vec![json!("x"), json!("yy"), json!(0), json!(2), json!(1.5), Value::Null]);
    leaves.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            3 => btree_map("[ab]", inner.clone(), 0..3).prop_map(Value::from_iter),
            1 => vec(inner, 0..2).prop_map(Value::from),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn without_a_risk_no_valid_object_is_harmed(schemas in vec(schemas(), 12), specs in vec(values(), 24)) {
        let crds = Vec::from_iter(schemas.iter().map(with_spec));
        let schema = |crd| versions(crd)["v1"].schema();
        for (old, new) in crds.iter().flat_map(|old| crds.iter().map(move |new| (old, new))) {
            if Risk::between(old, new).is_some() {
                prop_assert_ne!(old, new);
                continue;
            }
            let passage = Passage { version: "v1".to_owned(), old: schema(old), new: schema(new), hidden: None, written_as: None };
            for spec in &specs {
                let mut stored = json!({"spec": spec});
                prune::apply(&passage.old, None, &mut stored);
                if validate::violations(&passage.old, &stored).is_empty() {
                    prop_assert_eq!(passage.check(&stored), [], "{} from {} to {}", stored, old, new);
                }
            }
        }
    }
}
