//! Messages for Slack and Teams, against mocks that hold them to the documented payloads and rates.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::*;

const TOKEN: &str = "T0/B0/s3cr3t";

#[derive(Default)]
struct Log {
    last: Option<Instant>,
    accepted: Vec<Value>,
    refusals: Vec<&'static str>,
}

fn slack_fault(body: &Value) -> Option<&'static str> {
    let fits = |text: &Value, most: usize| {
        let words = text["text"].text();
        text["type"] == "plain_text"
            && (1..=most).contains(&words.chars().count())
            && !words.contains(['<', '>'])
    };
    let is_valid = |block: &Value| match block["type"].text() {
        "header" => fits(&block["text"], 150),
        "section" => fits(&block["text"], 3000),
        "context" => block["elements"].items().iter().all(|it| fits(it, 3000)),
        _ => false,
    };
    let blocks = body["blocks"].items();
    (body["text"].text().is_empty() || blocks.len() > 50 || !blocks.iter().all(is_valid))
        .then_some("invalid_blocks")
}

fn teams_fault(body: &Value) -> Option<&'static str> {
    let (attachment, card) = (&body["attachments"][0], &body["attachments"][0]["content"]);
    let is_valid = body["type"] == "message"
        && attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        && card["type"] == "AdaptiveCard"
        // A TextBlock would read Markdown.
        && card["body"].items().iter().all(|it| it["type"] == "RichTextBlock")
        && body.to_string().len() < 28_000;
    (!is_valid).then_some("Bad payload")
}

#[test]
#[ignore = "needs a cluster"]
fn messages_arrive_in_order_within_each_chats_limits_and_the_url_shows_nowhere() {
    let (t, folder) = (Test::new(), Folder::new());
    let v1 = t.bundle("app", "1.0.0");
    t.install(&v1);
    let hostile = format!("<!channel> [x](https://example.com) {}", "&😀".repeat(1500));
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&v1, &v1.next("1.1.0")]);
    let plan = t.plan(&v1.next("1.1.0"), "RequiresApproval");
    t.patch(
        PLAN,
        plan.name(),
        json!({"metadata": {"annotations": {"keelson.dev/rejected": hostile}}}),
    );
    t.wait(SUBSCRIPTION, &v1.package, |it| it.is("UpgradeHeld"));

    for (chat, gap, fault) in
        [("slack", 1000, slack_fault as fn(&Value) -> _), ("teams", 250, teams_fault)]
    {
        let (runtime, log) =
            (Runtime::new().expect("a runtime starts"), Arc::<Mutex<Log>>::default());
        let shared = log.clone();
        let receive = move |headers: HeaderMap, body: String| async move {
            let (mut log, body) = (shared.lock(), parse_json(&body));
            let is_early = log
                .last
                .replace(Instant::now())
                .is_some_and(|it| it.elapsed() < Duration::from_millis(gap));
            let is_json = headers["content-type"].as_bytes().starts_with(b"application/json");
            let (status, answer) = match fault(&body).or((!is_json).then_some("no JSON")) {
                Some(fault) => (StatusCode::BAD_REQUEST, fault),
                None if is_early => (StatusCode::TOO_MANY_REQUESTS, "too early"),
                // Others post to the same channel.
                None if log.refusals.is_empty() && chat == "slack" => {
                    (StatusCode::TOO_MANY_REQUESTS, "rate_limited")
                }
                None if log.refusals.is_empty() => {
                    (StatusCode::OK, "Microsoft Teams endpoint returned HTTP error 429")
                }
                None => {
                    log.accepted.push(body);
                    return (StatusCode::OK, [("retry-after", "0")], "1");
                }
            };
            log.refusals.push(answer);
            (status, [("retry-after", "1")], answer)
        };
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port is free");
        let url = format!("http://{}/{TOKEN}\r\n", listener.local_addr().expect("it is bound"));
        let routes = axum::Router::new().route(&format!("/{TOKEN}"), axum::routing::post(receive));
        runtime.spawn(async { axum::serve(listener, routes).await });

        let mut command =
            events(&t, &format!("--once --since 1h --type installed,held --post {chat}"));
        let output =
            command.arg("--url-file").arg(folder.write("url", url)).output().expect("it starts");

        let (log, said) = (log.lock(), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success() && !said.contains("s3cr3t"), "{said}");
        assert_eq!((log.refusals.len(), log.accepted.len()), (1, 2), "{:?}", log.refusals);
        assert_mentions(
            &log.accepted[0].to_string(),
            &[&format!("Installed: {} 1.0.0", v1.package)],
        );
        assert_mentions(&log.accepted[1].to_string(), &["Upgrade held", "!channel"]);
    }
}
