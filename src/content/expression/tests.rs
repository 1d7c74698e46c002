use serde_json::json;

use super::*;

fn verdict(rule: &str) -> Option<bool> {
    let input =
        json!({"name": "db-1", "size": 3, "ports": [80, 443], "all": Vec::from_iter(0..200)});
    Expression::compile(rule, &["self"]).unwrap().evaluate(&input).0
}

#[test]
fn metering_does_not_change_what_a_rule_means() {
    for rule in [
        "has(self.name) && !has(self.other)",
        "self.size + 1 == 4 && type(self.size) == int",
        "self.ports.filter(p, p > 100).map(p, p * 2) == [886]",
        "self.ports.all(p, self.ports.exists_one(q, q == p))",
        r"self.name.matches('^\\w+-\\d$') && !matches(self.name, '^x')",
        "{'key': self.size}['key'] == 3",
        "semver_compare('v1.2', '1.2.0+build') == 0 && semver_compare(4.9, '4.10') == -1",
    ] {
        assert_eq!(verdict(rule), Some(true), "{rule}");
        assert_eq!(verdict(&format!("!({rule})")), Some(false), "{rule}");
    }
}

#[test]
fn an_error_or_another_type_is_no_verdict() {
    for rule in ["self.other == 1", "self.size", "isURL(self.name)", "Thing{a: 1} == 1 + ''"] {
        assert_eq!(verdict(rule), None, "{rule}");
    }
}

#[test]
fn runaway_rules_are_cut_short() {
    let nested = format!("{}true{}", "self.all.all(x, ".repeat(6), ")".repeat(6));
    let literal = format!("{}true{}", "[1,2,3,4,5,6,7,8,9].all(x, ".repeat(12), ")".repeat(12));
    let doubling = format!("size(['seed']{}) > 0", ".map(s, s+s+s+s+s+s+s+s)".repeat(14));
    let branching = format!("size([1]{}) > 0", ".map(v, [v,v,v,v,v,v,v,v])".repeat(14));
    let huge_pattern = "self.name.matches('((a{999}){999}){999}')".to_owned();
    for rule in [nested, literal, doubling, branching, huge_pattern] {
        assert_eq!(verdict(&rule), None, "{rule}");
    }
}

#[test]
fn a_pattern_pays_for_its_states_and_not_for_its_length() {
    let evaluate = |pattern: &str| {
        let rule = Expression::compile(&format!("self.matches('{pattern}')"), &["self"]).unwrap();
        rule.evaluate(&json!("ab".repeat(50_000))).0
    };
    assert_eq!(evaluate("[ab]*a[ab]{2500}[cd]"), None);
    assert_eq!(evaluate("[ab]*a[ab]{2}[cd]"), Some(false));
}

#[test]
fn long_or_deep_rules_are_refused() {
    let error = |rule: String| Expression::compile(&rule, &["self"]).err().unwrap();
    assert!(error("1 + ".repeat(2000)).contains("at most 4096 bytes"));
    for rule in [
        format!("{}1{}", "(".repeat(2000), ")".repeat(2000)),
        format!("{}1{}", "[".repeat(2000), "]".repeat(2000)),
        format!("1{}", "+1".repeat(2000)),
        format!("{}1", "a?b:".repeat(1000)),
    ] {
        assert!(error(rule).starts_with("invalid CEL rule"));
    }
}

#[test]
fn patterns_are_read_as_go_reads_them() {
    assert!(pattern(r"^[\w.-]{1,253}$").unwrap().is_match("a_1.b"));
    assert!(!pattern(r"^\d$").unwrap().is_match("٣"));
    assert!(pattern(r"^\\d$").unwrap().is_match(r"\d"));
}
