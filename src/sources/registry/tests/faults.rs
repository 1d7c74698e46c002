//! A registry that is overloaded, slow, cut off or wrong.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::*;
use crate::sources::registry::pin;
use crate::sources::registry::retry::{PAUSES, parse_retry_after};

#[tokio::test]
#[ignore = "needs a registry"]
async fn an_error_says_what_the_registry_answered_and_does_not_stick() {
    let published = Published::new(Auth::Open, &sample()).await;
    let (client, proxy) = (client(&[], None), &published.proxy);
    for (status, words, requests) in
        [(404, "404 Not Found", 1), (500, "500 Internal Server Error", 4)]
    {
        proxy.tamper(move |_| Some(answer(status, &[], "<html>")));
        let expected = format!(
            "cannot pull {}: the registry {} answered {words}",
            published.reference, proxy.host
        );
        assert_eq!(published.refusal(&client).await.to_string(), expected);
        assert_eq!(proxy.take().len(), requests);
    }
    proxy.tamper(|_| None);
    assert_eq!(published.pull(&client).await, sample());
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_long_retry_after_is_left_to_the_caller() {
    let published = Published::new(Auth::Open, &sample()).await;
    published.proxy.tamper(|_| Some(answer(429, &[("retry-after", "120")], "")));
    let error = published.refusal(&client(&[], None)).await;
    assert_says(&error, "429 Too Many Requests");
    assert_eq!(error.retry_after(), Some(Duration::from_secs(120)));
    assert_eq!(published.proxy.take().len(), 1);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_short_retry_after_is_waited_out() {
    let published = Published::new(Auth::Open, &sample()).await;
    let mut first = None;
    published.proxy.tamper(move |_| {
        let waited = first.get_or_insert_with(std::time::Instant::now).elapsed();
        (waited < Duration::from_secs(1)).then(|| answer(429, &[("retry-after", "1")], ""))
    });
    assert_eq!(published.pull(&client(&[], None)).await, sample());
    assert_eq!(published.proxy.take().len(), 4, "one refusal, then the image");
}

#[test]
fn retry_after_is_seconds_or_a_date_and_bounded() {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    for (text, seconds) in [
        ("7", Some(7)),
        ("Tue, 01 Jan 2030 00:01:00 GMT", Some(60)),
        ("Mon, 31 Dec 2029 00:00:00 GMT", Some(0)),
        ("18446744073709551615", Some(3600)),
        ("soon", None),
    ] {
        assert_eq!(parse_retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_passing_fault_at_any_step_goes_unnoticed() {
    let published = Published::new(Auth::Open, &sample()).await;
    let mut failed = std::collections::HashSet::new();
    published.proxy.tamper(move |seen| {
        let step = (seen.method.clone(), seen.uri.path().split('/').nth(3)?.to_owned());
        failed.insert(step).then(|| answer(503, &[], ""))
    });
    let (client, reference) = (client(&[], None), format!("{}/new:1", published.proxy.host));
    push(&client, &reference, &sample(), &anonymous()).await;
    assert_eq!(pull(&client, &reference, &anonymous()).await, sample());
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_download_that_breaks_or_stalls_resumes() {
    let published = Published::new(Auth::Open, &bulky()).await;
    for (stalls, knows_ranges) in [(false, true), (false, false), (true, true)] {
        let mut whole: Option<Bytes> = None;
        published.proxy.tamper(move |seen| {
            if seen.headers.contains_key("range") {
                return whole
                    .clone()
                    .filter(|_| !knows_ranges)
                    .map(|whole| answer(200, &[], whole));
            }
            let half =
                whole.insert(is_layer(seen).then(|| seen.answer.body().clone())?).slice(..2 << 20);
            let silence = stream::pending().take(usize::from(stalls));
            let body = stream::iter([std::io::Result::Ok(half)]).chain(silence);
            Some(answer(200, &[], Body::from_stream(body)))
        });
        assert!(published.pull(&client(&["--registry-timeout=1"], None)).await == bulky());
        let mut ranges = published
            .proxy
            .take()
            .into_iter()
            .filter_map(|seen| seen.headers.get("range").cloned());
        assert_eq!(ranges.next().unwrap(), "bytes=2097152-");
    }
}

#[tokio::test]
async fn a_silent_registry_times_out() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let reference = format!("{}/a", silent.local_addr().unwrap());
    let error = refusal(&client(&["--registry-timeout=1"], None), &reference, &anonymous()).await;
    assert_says(error, "did not answer within 1s");
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn content_that_does_not_match_its_digest_is_neither_used_nor_kept() {
    for content in [sample(), bulky()] {
        let published = Published::new(Auth::Open, &content).await;
        let pinned = pin(&published.reference, &published.digest);
        for start in [&b"{\"config\":{\"digest"[..], b"{\"architecture", b"\x1f\x8b"] {
            // A cache each, since the sound parts of a refused pull may be kept.
            let cache = tempfile::tempdir().unwrap();
            let client = client(&[], Some(cache.path()));
            published.proxy.tamper(move |seen| {
                let body = seen.answer.body();
                body.starts_with(start).then(|| answer(200, &[], [b" ", &body[1..]].concat()))
            });
            assert_says(
                refusal(&client, &pinned, &anonymous()).await,
                "does not match that digest",
            );
            published.proxy.tamper(|_| None);
            assert!(pull(&client, &pinned, &anonymous()).await == content);
        }
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_malformed_or_oversized_manifest_is_refused_by_name() {
    let published = Published::new(Auth::Open, &sample()).await;
    let layer = json!({ "mediaType": "", "digest": published.digest, "size": 1 });
    for (pointer, value, complaint) in [
        ("/layers/0/size", json!(5_u64 << 30), "2 GiB"),
        ("/layers/0/size", json!(-1), "negative size"),
        ("/layers/0/size", json!(10), "longer than the 10 bytes"),
        ("/layers/0/digest", json!("../../x"), "no SHA-256 digest"),
        ("/layers", json!(vec![layer; 129]), "128 layers"),
        ("/config/size", json!(5 << 20), "4 MiB for an image configuration"),
        ("/config", Value::Null, "lacks a configuration"),
        ("/schemaVersion", json!(1), "schema version 1"),
        ("", json!("page"), "its manifest is malformed"),
    ] {
        published.proxy.tamper(move |seen| {
            let mut manifest: Value = serde_json::from_slice(seen.answer.body()).ok()?;
            manifest.get("layers")?;
            *manifest.pointer_mut(pointer)? = value.clone();
            Some(answer(200, &[], manifest.to_string()))
        });
        assert_says(published.refusal(&client(&[], None)).await, complaint);
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn endless_answers_and_redirects_end() {
    let published = Published::new(Auth::Open, &sample()).await;
    published.proxy.tamper(|_| {
        let spaces = stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 16]));
        Some(answer(200, &[], Body::from_stream(spaces)))
    });
    assert_says(published.refusal(&client(&[], None)).await, "4 MiB for a manifest");
    published.proxy.tamper(|seen| Some(answer(302, &[("location", seen.uri.path())], "")));
    assert_says(published.refusal(&client(&[], None)).await, "10 redirects");
}

#[test]
fn pauses_grow_and_vary() {
    for (retries, range) in [(0, 50..=150), (1, 100..=300), (2, 200..=600)] {
        let pauses = [(); 100]
            .map(|()| backon::BackoffBuilder::build(PAUSES).nth(retries).unwrap().as_millis());
        assert!(pauses.iter().all(|pause| range.contains(pause)), "{pauses:?}");
        assert!(pauses.iter().any(|pause| *pause != pauses[0]));
    }
}
