//! Commands find the logins of Docker and Podman, in files and with helpers.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tokio::process::Command;

use crate::support::{Auth, PASSWORD, Server, TokenService, USER, docker_config, succeed};
use crate::{User, fail};

fn push(user: &User, server: &Server) -> Command {
    let mut command = user.keelson(&format!("bundle push lamp {}/lamp:1", server.host));
    command.args(["--registry-ca", &server.ca_file()]);
    command.env("PATH", user.path("bin"));
    command
}

fn install_helper(user: &User, script: &str) {
    // Written by another process: an executable that this one has had open may be busy in a fork.
    user.write("bin/script", &format!("#!/bin/sh\n{script}\n"));
    let (script, helper) = (user.path("bin/script"), user.path("bin/docker-credential-test"));
    assert!(std::process::Command::new("cp").args([&script, &helper]).status().unwrap().success());
    std::fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn each_of_the_usual_files_is_read() {
    let server = Server::tls(Auth::Basic).await;
    let stranger = User::of(&server).await;
    fail(&mut push(&stranger, &server), "provide a login").await;
    for (file, variable) in [
        (".docker/config.json", None),
        (".config/containers/auth.json", None),
        ("d/config.json", Some(("DOCKER_CONFIG", "d"))),
        ("run/containers/auth.json", Some(("XDG_RUNTIME_DIR", "run"))),
        ("etc/containers/auth.json", Some(("XDG_CONFIG_HOME", "etc"))),
        ("auth.json", Some(("REGISTRY_AUTH_FILE", "auth.json"))),
    ] {
        let user = User::of(&server).await;
        user.write(file, &docker_config(&server.host, PASSWORD));
        let variable = variable.map(|(name, path)| (name, user.path(path)));
        succeed(push(&user, &server).envs(variable)).await;
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_damaged_file_is_named() {
    let server = Server::tls(Auth::Basic).await;
    let user = User::of(&server).await;
    user.write(".docker/config.json", &(docker_config(&server.host, PASSWORD) + ","));
    fail(&mut push(&user, &server), ".docker/config.json: not JSON").await;
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_helper_is_asked_for_the_registry() {
    let server = Server::tls(Auth::Basic).await;
    let (user, host) = (User::of(&server).await, &server.host);
    let answer = json!({ "Username": USER, "Secret": PASSWORD });
    install_helper(
        &user,
        &format!(r#"read -r server; [ "$1 $server" = "get {host}" ] && echo '{answer}'"#),
    );
    for config in [
        json!({ "credsStore": "test", "auths": { host: {} } }),
        json!({ "credsStore": "absent", "credHelpers": { host: "test" } }),
    ] {
        user.write(".docker/config.json", &config.to_string());
        succeed(&mut push(&user, &server)).await;
    }
    for (script, complaint) in [
        ("echo credentials not found in native keychain; exit 1".to_owned(), "provide a login"),
        (format!("echo {PASSWORD}; exit 3"), "docker-credential-test failed"),
        (format!("echo {PASSWORD}"), "did not answer in JSON"),
    ] {
        install_helper(&user, &script);
        fail(&mut push(&user, &server), complaint).await;
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_missing_store_does_not_bar_an_open_registry() {
    let server = Server::tls(Auth::Open).await;
    let user = User::of(&server).await;
    user.write(".docker/config.json", r#"{"credsStore":"absent"}"#);
    succeed(&mut push(&user, &server)).await;
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_saved_password_is_exchanged_for_a_token() {
    let tokens = TokenService::start(300).await;
    let server = Server::tls(Auth::Token(&tokens)).await;
    let user = User::of(&server).await;
    user.write(".docker/config.json", &docker_config(&server.host, PASSWORD));
    succeed(push(&user, &server).args(["--plain-http", &tokens.host])).await;
    assert_eq!(tokens.issued(), 1);
}
