//! Headless Chromium, through as much of the WebDriver protocol as the tests need.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;
use crate::web::server::{Answer, Process};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1280,900";

pub struct Browser {
    /// The session's address.
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        // Left to itself, it takes a port that is free in IPv6, and ends if that is taken in IPv4.
        let port = Port::reserve();
        let driver =
            Process::start(Command::new("chromedriver").arg(format!("--port={}", port.number)));
        driver.line("ChromeDriver was started successfully");
        let profile = TempDir::new().expect("there is room");
        let mut flags: Vec<String> = FLAGS.split(' ').map(Into::into).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Its sandbox refuses to run as root.
        if profile.path().metadata().expect("it exists").uid() == 0 {
            flags.push("--no-sandbox".into());
        }
        let session = format!("http://127.0.0.1:{}/session", port.number);
        let mut browser = Self { session, _driver: driver, _profile: profile };
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.order("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", started["sessionId"].text());
        browser
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<Value, String> {
        let answer = Answer::to(method, &format!("{}{path}", self.session), &[], body);
        let mut reply: Value = serde_json::from_str(&answer.body).map_err(|e| e.to_string())?;
        if answer.status == 200 { Ok(reply["value"].take()) } else { Err(answer.body) }
    }

    #[track_caller]
    fn order(&self, path: &str, body: Value) -> Value {
        self.send("POST", path, &body.to_string()).expect("the browser obeys")
    }

    pub fn open(&self, url: &str) {
        self.order("/url", json!({"url": url}));
    }

    fn try_evaluate(&self, expression: &str) -> Result<Value, String> {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.send("POST", "/execute/sync", &script.to_string())
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.try_evaluate(expression).expect("the expression is valid")
    }

    /// A property of each element that matches.
    #[track_caller]
    pub fn each(&self, selector: &str, property: &str) -> Value {
        self.evaluate(&format!(
            "[...document.querySelectorAll('{selector}')].map(it => it.{property})"
        ))
    }

    /// Waits until a page has loaded whose element has all these words.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &[&str]) {
        let text = format!("document.querySelector('{selector}')?.textContent");
        eventually(&format!("{selector} to show {words:?}"), || {
            let text =
                self.try_evaluate(&format!("document.readyState == 'complete' && {text}"))?;
            match words.iter().all(|word| text.text().contains(word)) {
                true => Ok(()),
                false => Err(self.try_evaluate("document.body.innerText")?.text().into()),
            }
        });
    }

    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes = Vec::from_iter(keys.chars().flat_map(stroke));
        self.order(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// Presses Tab until the focus is on something whose text starts so.
    #[track_caller]
    pub fn tab_to(&self, text: &str) {
        let is_reached = (0..40).any(|_| {
            self.press(TAB);
            self.evaluate("document.activeElement.textContent").text().starts_with(text)
        });
        assert!(is_reached, "Tab does not lead to {text}");
    }

    /// Follows a link or presses a button, with the keyboard alone.
    #[track_caller]
    pub fn activate(&self, text: &str) {
        self.tab_to(text);
        self.press(ENTER);
    }

    /// The cookies that the present page's server is sent.
    pub fn cookies(&self) -> Value {
        self.send("GET", "/cookie", "").expect("the browser obeys")
    }

    /// Script errors, failed requests and breaches of the policy, since the last call.
    pub fn complaints(&self) -> Value {
        self.order("/se/log", json!({"type": "browser"}))
    }

    pub fn emulate(&self, command: &str, parameters: Value) {
        let command = json!({"cmd": format!("Emulation.{command}"), "params": parameters});
        self.order("/goog/cdp/execute", command);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Err(error) = self.send("DELETE", "", "") {
            eprintln!("could not close the browser: {error}");
        }
    }
}
