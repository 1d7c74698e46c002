use std::ops::ControlFlow;

use proptest::prelude::*;
use serde_json::json;

use super::*;

fn parse_single(text: &str) -> Value {
    let mut values = parse(text.as_bytes()).unwrap();
    assert_eq!(values.len(), 1, "{text}");
    values.remove(0)
}

fn error(text: impl AsRef<[u8]>) -> String {
    parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let cases = json!({
        "yes": true, "Off": false, "y": true, "tRue": "tRue", "'true'": "true", "~": null,
        "0644": 420, "0o17": 15, "0x1F": 31, "089": 89, "1_000": 1000, "-3": -3, "0": 0,
        "1.0": 1, "1e3": 1000, ".5": 0.5, "123e4567": "123e4567", "-.inf": "-.inf", "+nan": "+nan",
        "1.2.3": "1.2.3", "2024-01-02": "2024-01-02", "12:30": "12:30", "=": "=", "!!str 7": "7",
        "18446744073709551615": u64::MAX,
    });
    for (text, value) in cases.as_object().unwrap() {
        assert_eq!(parse_single(&format!("a: {text}")), json!({"a": value}), "{text}");
    }
}

#[test]
fn the_last_key_wins_whether_written_or_merged() {
    let text =
        "base: &b {x: 1, y: 1}\nmore: &m {x: 2, z: 2}\nboth: {z: 0, <<: [*b, *m], y: 3, y: 4}";
    assert_eq!(parse_single(text)["both"], json!({"x": 1, "y": 4, "z": 2}));
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let yaml = "%YAML 1.1\n# é\n---\n---\na: |\n  é\n  ---\n...\n--- # two\nb: 2\n---\n";
    let json = "# note\n{\"a\": \"é\\n---\\n\"}\n\n{\n  \"b\": 2\n}";
    let mixed = "{\"a\": \"é\\n---\\n\",}\n---\n{b: 2}\n";
    for text in [yaml, json, mixed] {
        let marked = format!("\u{feff}{text}");
        let utf16 =
            |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        let forms: [Vec<u8>; 5] = [
            text.into(),
            marked.clone().into(),
            text.replace('\n', "\r\n").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ];
        for form in forms {
            assert_eq!(
                parse(&form).unwrap(),
                [json!({"a": "é\n---\n"}), json!({"b": 2})],
                "{form:?}"
            );
        }
    }
    assert!(parse(b"").unwrap().is_empty() && parse(b"# nothing").unwrap().is_empty());
}

#[test]
fn utf_16_without_a_byte_order_mark_is_refused() {
    for text in ["a: 1", "# note\nkind: Lamp\n", "{\"a\": 1}\n", "---\na: 1\n"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let outcome = parse(&Vec::from_iter(text.encode_utf16().flat_map(order)));
            let error = outcome.expect_err(text).to_string();
            assert!(
                error.contains("UTF-8") || error.contains("not valid JSON"),
                "{text:?}: {error}"
            );
        }
    }
}

#[test]
fn bytes_that_are_not_text_are_never_rewritten() {
    for original in [&b"a\0b\0"[..], b"\0\x01\x02\x03", b"\xef\xbb\xbf\xff"] {
        let mut bytes = original.to_vec();
        make_utf8(&mut bytes);
        assert_eq!(bytes, original);
    }
}

#[test]
fn errors_name_the_line_in_the_whole_file() {
    assert!(error("a: 1\n---\nb: 2\nc: d: e\n").starts_with("line 4: not valid YAML"));
    assert!(error("{}\n{\n\"a\": 1\n\"b\": 2}").starts_with("line 4: not valid JSON"));
    assert!(error("{}\n{\"a\": [").contains("cut short"));
    assert_eq!(
        error(b"a: 1\nb: caf\xe9"),
        "line 2: this is not UTF-8 text; save the file as UTF-8"
    );
    assert!(error("a:\u{a0}1\nb: 2").contains("no-break space"));
    assert!(error("image: {{ .Values.image }}").contains("render it first"));
}

#[test]
fn documents_are_whole_wherever_a_read_ends() {
    let (number, text) = ("{\"n\": -1.5e+3}", "\n---\nt: é\n");
    for cut in 0..number.len() + text.len() {
        let padding = format!("{{\"p\": \"{}\"}}", "x".repeat((512 << 10) - 9 - cut));
        let values = parse(format!("{padding}{number}{text}").as_bytes()).unwrap();
        assert_eq!(values[1..], [json!({"n": -1500}), json!({"t": "é"})]);
    }
}

#[test]
fn a_broken_document_does_not_hide_the_next() {
    for text in ["{\"a\": 1}\n{\"a\" \"2\n{\"a\": 3}", "a: 1\n--- [\n--- {a: 3}"] {
        let mut seen = Vec::new();
        let read = objects::<Lazy>(&mut text.as_bytes(), |object| {
            seen.push(object.ok().map(|(object, line)| (object.to_json(), line)));
            ControlFlow::Continue(())
        });
        read.unwrap();
        assert_eq!(seen, [Some((r#"{"a":1}"#.into(), 1)), None, Some((r#"{"a":3}"#.into(), 3))]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    assert!(error(format!("a0: &a0 x\n{}", levels.collect::<String>())).contains("aliases expand"));
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(1000));
    assert!(error(wide).contains("aliases expand"));
    let within_its_limit =
        format!("---\na: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a,".repeat(45));
    assert!(error(within_its_limit.repeat(15)).contains("1000000 values"));
    assert!(error("a: &a [*a]").starts_with("line 1"));

    let nested = |levels| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    assert_eq!(parse(nested(100).as_bytes()).unwrap().len(), 1);
    assert!(error(nested(101)).contains("deeper"));
    assert!(error(format!("{{\"a\": {}}}", nested(100))).contains("deeper"));
    assert!(parse(format!("{{\"a\": {}}}", nested(100_000)).as_bytes()).is_err());
    assert!(
        error(format!("a: &a {}\nb: {}", nested(60), nested(60).replace("[]", "[*a]")))
            .contains("deeper")
    );
    assert!(error(format!("{{\"a\": [{}0]}}", "0,".repeat(MAX_VALUES))).contains("1000000 values"));
    // A small mapping takes far more memory than its text suggests.
    for start in ["{\"a\": [", "a: ["] {
        let end = if start.starts_with('{') { "0]}" } else { "0]" };
        let mappings = r#"{"a":0},"#.repeat(MAX_VALUES / 8);
        assert!(error(format!("{start}{mappings}{end}")).contains("1000000 values"));
    }

    let mut endless = collect::Collector::default();
    stream(&mut std::io::repeat(b'a'), &mut endless).unwrap();
    assert!(endless.error.unwrap().to_string().contains("64 MiB"));
}

#[test]
fn messages_cannot_steer_a_terminal() {
    assert_eq!(printable("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    assert_eq!(printable(&"x".repeat(10_000)).chars().count(), 601);
}

fn value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof!["[-+0-9._eExXoObB]{0,5}", "(?i)y|n|yes|off|null|~|<<", "[-a:# \n\té'\"{]{0,8}"]
    };
    let leaf = prop_oneof![text().prop_map(Value::from), any::<i64>().prop_map(Value::from)];
    leaf.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn written_yaml_reads_back(value in value()) {
        let value = json!({"a": value});
        prop_assert_eq!(parse_single(&to_yaml(&value).unwrap()), value);
    }

    #[test]
    fn any_text_gives_values_or_a_placed_error(text in "([-{}\\[\\]:,&*!|>?#\"' \n]|a|<<|---\n){0,30}") {
        if let Err(error) = parse(text.as_bytes()) {
            prop_assert!(error.line.is_some());
        }
    }
}
