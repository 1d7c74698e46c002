use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use super::*;

/// Each case is a range, versions inside it and versions outside it.
fn check(parse: fn(&str) -> Result<Range, Error>, cases: &[(&str, &str, &str)]) {
    for (text, inside, outside) in cases {
        let range = parse(text).unwrap();
        for (versions, expected) in [(inside, true), (outside, false)] {
            for version in versions.split_whitespace() {
                let matches = range.matches(&version.parse().unwrap());
                assert_eq!(matches, expected, "{version} in {text}");
            }
        }
    }
}

#[test]
fn both_dialects_read_the_common_grammar_alike() {
    let cases = [
        ("1.2.3", "1.2.3 1.2.3+build", "1.2.4 1.2.3-rc.1"),
        ("==1.2.3", "1.2.3", "1.3.0"),
        ("!=1.2.3 !1.2.4", "1.2.5", "1.2.3 1.2.4"),
        (">= 1.0.0  < 2.0.0", "1.0.0 2.0.0-rc.1", "1.0.0-rc.1 2.0.0"),
        ("<=1.0.0 || >3.0.0", "1.0.0 3.0.1", "1.0.1 3.0.0"),
        (">1.0.0-2", "1.0.0-10 1.0.0-a 1.0.0-2.0", "1.0.0-1"),
        ("1.2.x", "1.2.0 1.2.9", "1.1.9 1.3.0"),
        ("1.x", "1.0.0 1.9.9", "0.9.0 2.0.0"),
        (">1.2.x", "1.3.0", "1.2.9"),
        ("<=1.x", "1.9.0", "2.0.0"),
        ("<1.2.x", "1.1.9", "1.2.0"),
        (">=1.0.0-next", "1.0.0-next 1.0.0", "1.0.0-alpha"),
    ];
    check(Range::parse_olm, &cases);
    check(Range::parse, &cases);
}

#[test]
fn catalog_ranges_keep_the_quirks_of_olm() {
    check(
        Range::parse_olm,
        &[
            ("1.x.x", "1.0.9", "1.1.0"),
            ("! 1.2.3", "1.2.3", "1.2.4"),
            ("!=1.2.x", "", "1.1.0 1.2.0 1.3.0"),
            ("~1.2.x", "1.2.0", "1.2.1"),
            ("1.x", "2.0.0-rc.1", ""),
        ],
    );
    let refused = "|*|^1.2.3|~1.2.3|>=1.2|<v1.0.0|01.0.0|1.0.0-next|>=1.0.0, <2.0.0|1.X|>=";
    for text in refused.split('|').chain(["|| 1.0.0", "1.0.0 ||"]) {
        assert!(Range::parse_olm(text).is_err(), "{text}");
    }
}

#[test]
fn admin_ranges_mean_what_they_look_like() {
    check(
        Range::parse,
        &[
            ("^1.2.3", "1.2.3 1.9.0", "1.2.2 2.0.0-rc.1 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0", "0.9.0", "1.0.0"),
            ("~1.2.3", "1.2.9", "1.2.2 1.3.0"),
            ("~1.2.x", "1.2.1", "1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            (" >=1.2,\t<2.0.0\n", "1.2.0", "1.1.0 2.0.0"),
            ("1.x.x", "1.5.0", "2.0.0-rc.1"),
            ("! 1.2.3", "1.2.4", "1.2.3"),
            ("!=1.2.x", "1.1.0 1.3.0", "1.2.5"),
            ("1.0.0-next||2.*", "1.0.0-next 2.1.0", "1.0.0"),
            ("*", "0.0.1 99.0.0", ""),
        ],
    );
    for text in ["", "1.0.0,", "|| 1.x", "1.x.3", "=>1.0.0", "1.2.3.4", "1 - 2"] {
        assert!(Range::parse(text).is_err(), "{text}");
    }
}

#[test]
fn errors_say_how_to_mend_the_range() {
    for parse in [Range::parse, Range::parse_olm] {
        assert_eq!(
            parse("<v1.2.0").unwrap_err().to_string(),
            r#""<v1.2.0" is not a version range: write versions without the leading "v""#
        );
        let error = parse(&"1.0.0 ".repeat(1000)).unwrap_err();
        assert!(error.to_string().contains("at most 4096 bytes"));
    }
}

#[test]
fn a_vendor_suffix_is_not_a_pre_release() {
    for text in ["v1.33.4-eks-1a2b3c", "1.33.4+k3s1", " v1.33.4-gke.0100 "] {
        assert_eq!(parse_kubernetes(text), Some(Version::new(1, 33, 4)));
    }
    assert_eq!(parse_kubernetes("1.25"), Some(Version::new(1, 25, 0)));
    for text in ["", "latest", "1..2", "1.2.3.4"] {
        assert_eq!(parse_kubernetes(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused_by_name(text in "[-0-2xv.<>=!^~|,*+ é]{0,16}") {
        for parsed in [Range::parse(&text), Range::parse_olm(&text)] {
            match parsed {
                Ok(range) => prop_assert!(range.groups.iter().all(|group| !group.is_empty())),
                Err(error) => prop_assert!(error.to_string().contains(text.trim())),
            }
        }
    }
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn real_ranges_match_what_they_match_in_olm() {
    #[derive(Deserialize)]
    struct Answer {
        range: String,
        valid: bool,
        inside: Option<Vec<Version>>,
        outside: Option<Vec<Version>>,
    }
    let data = std::env::var("KEELSON_TEST_DATA").unwrap();
    let answers = std::fs::read_to_string(format!("{data}/answers/ranges.jsonl")).unwrap();
    assert!(!answers.is_empty());
    for line in answers.lines() {
        let answer: Answer = serde_json::from_str(line).unwrap();
        for parsed in [Range::parse_olm(&answer.range), Range::parse(&answer.range)] {
            assert_eq!(parsed.is_ok(), answer.valid, "{}", answer.range);
            let Ok(range) = parsed else { continue };
            for version in answer.inside.iter().flatten() {
                assert!(range.matches(version), "{version} in {range}");
            }
            for version in answer.outside.iter().flatten() {
                assert!(!range.matches(version), "{version} outside {range}");
            }
        }
    }
}
