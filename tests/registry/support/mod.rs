//! A real registry on loopback, a proxy that puts faults in its way, and other people's tools.
//!
//! The library's own registry tests include this module too.
#![allow(clippy::unwrap_used, reason = "test set-up")]

mod proxy;
mod server;
mod tokens;

use std::path::Path;
use std::process::{Output, Stdio};

pub use proxy::{Exchange, Proxy};
pub use server::{Auth, Server};
pub use tokens::{IDENTITY_TOKEN, TokenService};

pub const USER: &str = "publisher";
pub const PASSWORD: &str = "correct-horse";

/// A Docker configuration with one login.
pub fn docker_config(registry: &str, password: &str) -> String {
    serde_json::json!({ "auths": { registry: { "username": USER, "password": password } } })
        .to_string()
}

/// A command that runs in `home` and sees nothing of the user's set-up. Whatever it asks of a
/// host other than loopback goes to `proxy` instead.
pub fn command(program: &str, home: &Path, proxy: &Proxy) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", home)
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://{}", proxy.host))))
        .current_dir(home)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// The standard output of a command that must succeed.
pub async fn succeed(command: &mut tokio::process::Command) -> String {
    let shown = format!("{:?}", command.as_std());
    let started = command.output().await;
    let Output { status, stdout, stderr } =
        started.unwrap_or_else(|error| panic!("{shown}: {error}"));
    assert!(status.success(), "{shown}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).trim().to_owned()
}

/// Serves `router` on loopback until the test's runtime ends, and returns its `HOST:PORT`.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, router).await });
    host
}
