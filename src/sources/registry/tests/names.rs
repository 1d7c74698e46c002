//! References, mirrors, the allow-list, and which login applies to which image.

use std::borrow::Cow;

use proptest::prelude::*;

use super::*;
use crate::content::reference::Reference;
use crate::sources::registry::credentials::Login;
use crate::sources::registry::pin;

#[test]
fn references_are_read_as_runtimes_read_them() {
    for (written, meant) in [
        ("nginx", "docker.io/library/nginx"),
        ("team/app:1.0", "docker.io/team/app:1.0"),
        ("index.docker.io/nginx", "docker.io/library/nginx"),
        ("localhost/app", "localhost/app"),
        ("Registry.Example:5000/a/b__c:V1_x\n", "registry.example:5000/a/b__c:V1_x"),
        ("[::1]:5000/app", "[::1]:5000/app"),
    ] {
        assert_eq!(Reference::parse(written).unwrap().to_string(), meant);
    }
}

#[test]
fn a_bad_reference_names_its_bad_part() {
    for (written, part) in [
        ("", "a repository"),
        (&"a".repeat(250), "up to 255"),
        ("r.example/App", "a repository"),
        ("r.example/a/../b", "a repository"),
        ("r.example/a?x", "a repository"),
        ("r.example/a:1.0+build", "a tag"),
        ("r.example/a@sha256:abc", "64 lower-case"),
        ("r.example:http/a", "HOST:PORT"),
        ("a.example#.b.example/a", "HOST:PORT"),
        ("https://r.example/a", "scheme"),
    ] {
        assert_says(Reference::parse(written).unwrap_err(), part);
    }
}

#[tokio::test]
async fn a_login_written_into_a_reference_is_not_repeated() {
    let error = refusal(&client(&[], None), "me:s3cret@127.0.0.1/app\x1b", &anonymous()).await;
    assert_says(error, "cannot pull ***@127.0.0.1/app\\u{1b}: it is not an image reference");
}

#[test]
fn pinning_replaces_tag_and_digest_and_keeps_the_port() {
    for name in ["r:5000/a", "r:5000/a:1", "r:5000/a@sha256:0", "r:5000/a:1@sha256:0"] {
        assert_eq!(pin(name, "sha256:1"), "r:5000/a@sha256:1");
    }
}

fn mirrors() -> crate::content::reference::Mirrors {
    options(&[
        "--mirror=origin.example=mirror.example/all",
        "--mirror=origin.example/team=mirror.example:5000/team/",
        "--mirror=docker.io=mirror.example/hub",
        "--mirror=self.example=self.example/copies",
    ])
    .mirrors()
}

#[test]
fn mirrors_rewrite_references_wherever_they_stand() {
    for (text, rewritten) in [
        ("origin.example/a:1", "mirror.example/all/a:1"),
        ("origin.example/team/a@sha256:0", "mirror.example:5000/team/a@sha256:0"),
        ("origin.example/team:1", "mirror.example:5000/team:1"),
        ("origin.example/teams/a", "mirror.example/all/teams/a"),
        ("--solver=origin.example/a:1", "--solver=mirror.example/all/a:1"),
        (
            "3.9=origin.example/k:1\n4.0=origin.example/k:2\n",
            "3.9=mirror.example/all/k:1\n4.0=mirror.example/all/k:2\n",
        ),
        (
            r#"["é\norigin.example/a","docker://origin.example/b"]"#,
            r#"["é\nmirror.example/all/a","docker://mirror.example/all/b"]"#,
        ),
        ("${IMAGE:-origin.example/a}", "${IMAGE:-mirror.example/all/a}"),
        (
            "docker.io/nginx:1 docker.io/a/b",
            "mirror.example/hub/library/nginx:1 mirror.example/hub/a/b",
        ),
        ("self.example/a", "self.example/copies/a"),
    ] {
        assert_eq!(mirrors().rewrite_text(text), rewritten);
        assert_eq!(mirrors().rewrite_text(rewritten), rewritten);
    }
}

#[test]
fn mirrors_leave_other_text_alone() {
    for text in [
        "my-origin.example/a",
        "eu.origin.example/a",
        "origin.example.org/a",
        "origin.example:5000/a",
        "other.example/origin.example/a",
        "https://origin.example/docs",
        "admin@origin.example",
        "NO_PROXY=origin.example,localhost",
        "nginx",
    ] {
        assert!(matches!(mirrors().rewrite_text(text), Cow::Borrowed(_)), "{text}");
    }
}

#[test]
fn a_short_image_name_is_mirrored_as_docker_hubs() {
    assert_eq!(mirrors().rewrite_image("nginx:1"), "mirror.example/hub/library/nginx:1");
    assert_eq!(options(&[]).mirrors().rewrite_image("nginx:1"), "nginx:1");
}

#[test]
fn malformed_flags_are_refused() {
    for flag in [
        "--mirror=a.example",
        "--mirror=a.example=https://b.example",
        "--mirror=team=b.example",
        "--mirror=a.example/x:1=b.example",
        "--plain-http=http://a.example",
        "--allow-registry=a.example/team",
        "--allow-registry=",
        "--registry-timeout=0",
    ] {
        assert!(try_options(&[flag]).is_err(), "{flag}");
    }
}

#[test]
fn the_allow_list_matches_whole_hosts() {
    assert!(options(&[]).allows("any.example"));
    let options = options(&[
        "--allow-registry=a.example",
        "--allow-registry=b.example:443",
        "--allow-registry=*.olm.svc:50051",
    ]);
    for allowed in ["a.example", "A.example:5000", "b.example", "x.olm.svc:50051"] {
        assert!(options.allows(allowed), "{allowed}");
    }
    for refused in [
        "aa.example",
        "x.a.example",
        "a.example.org",
        "b.example:1",
        "olm.svc:50051",
        "xolm.svc:50051",
        "c.example/.olm.svc:50051",
        "a.example:1@c.example",
        "",
    ] {
        assert!(!options.allows(refused), "{refused}");
    }
}

async fn passwords(config: &str, reference: &str) -> Vec<String> {
    let reference = Reference::parse(reference).unwrap();
    let logins = credentials(&[config.to_owned()]).logins_for(&reference).await.unwrap();
    logins.iter().filter_map(|login| Login::secrets(login).pop()).collect()
}

#[tokio::test]
async fn logins_apply_as_they_do_for_the_kubelet() {
    let entry = |password| serde_json::json!({ "username": "u", "password": password });
    let config = serde_json::json!({ "auths": {
        "https://index.docker.io/v1/": entry("hub"),
        "*.example": entry("any"),
        "a.example": entry("host"),
        "a.example/team": entry("team"),
    }});
    for (reference, expected) in [
        ("nginx", &["hub"][..]),
        ("a.example/team/app", &["team", "host", "any"]),
        ("a.example/teams/app", &["host", "any"]),
        ("a.example:5000/app", &[]),
        ("x.a.example/app", &[]),
        ("a.example.org/app", &[]),
    ] {
        assert_eq!(passwords(&config.to_string(), reference).await, expected, "{reference}");
    }
}

#[tokio::test]
async fn a_login_is_read_however_it_was_saved() {
    for config in [
        r#"{"auths":{"a.example":{"auth":"dTpwOnE="}}}"#,
        r#"{"auths":{"a.example":{"auth":"dTpw\nOnEK"}}}"#,
        r#"{"https://a.example/":{"Username":"u","Password":"p:q","email":null}}"#,
        "\u{feff}{\"auths\":{\"a.example\":{\"auth\":\"dTpwOnE\"}}}\r\n",
    ] {
        assert_eq!(passwords(config, "a.example/app").await, ["p:q"], "{config}");
        // As Windows PowerShell writes it.
        let marked = format!("\u{feff}{}", config.trim_start_matches('\u{feff}'));
        let (wide, mut read) = (marked.encode_utf16().flat_map(u16::to_le_bytes), anonymous());
        read.add_docker_config(&Vec::from_iter(wide)).unwrap();
        let logins = read.logins_for(&Reference::parse("a.example/app").unwrap()).await.unwrap();
        assert_eq!(logins[0].secrets()[1], "p:q");
    }
}

#[test]
fn a_malformed_login_is_refused_without_quoting_it() {
    for (config, part) in [
        (r#"{"auths":{"a.example":{"auth":"s3cret"}}}"#, "the entry for a.example"),
        (r#"{"auths":"s3cret"}"#, "expected an object"),
        ("s3cret", "not JSON"),
    ] {
        let error = anonymous().add_docker_config(config.as_bytes()).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("s3cret"));
        assert_says(error, part);
    }
}

proptest! {
    #[test]
    fn rewriting_twice_changes_nothing_more(
        text in "(origin\\.example|self\\.example|docker\\.io|/team|/copies|[/:@=é a.\n]){0,12}"
    ) {
        let mirrors = mirrors();
        let once = mirrors.rewrite_text(&text);
        prop_assert_eq!(&mirrors.rewrite_text(&once), &once);
    }
}
