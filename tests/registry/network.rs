//! The flags and variables that say how a registry is reached.

use crate::support::{Auth, Server, succeed};
use crate::{User, fail};

#[tokio::test]
#[ignore = "needs a registry"]
async fn plain_http_is_used_only_where_it_is_named() {
    let server = Server::plain(Auth::Open).await;
    let (user, host) = (User::of(&server).await, &server.host);
    let push =
        |named: &str| user.keelson(&format!("bundle push lamp {host}/lamp:1 --plain-http {named}"));
    fail(&mut push("127.0.0.1:1"), &format!("add --plain-http {host}")).await;
    assert_eq!(succeed(&mut push(host)).await, succeed(&mut push("127.0.0.1")).await);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn an_unknown_authority_or_a_bad_ca_file_is_named() {
    let server = Server::tls(Auth::Open).await;
    let user = User::of(&server).await;
    let push = || user.keelson(&format!("bundle push lamp {}/lamp:1", server.host));
    fail(&mut push(), "--registry-ca").await;
    fail(
        push().arg("--registry-ca=lamp/manifests/csv.yaml"),
        "csv.yaml: it holds no PEM certificate",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn the_proxy_carries_everything_but_loopback() {
    let server = Server::plain(Auth::Open).await;
    let user = User::of(&server).await;
    succeed(
        &mut user.keelson(&format!("bundle push lamp {0}/lamp:1 --plain-http {0}", server.host)),
    )
    .await;
    assert!(user.proxy.take().is_empty());

    // Only the proxy knows this name.
    let validate = || user.keelson("bundle validate registry.invalid/lamp:1");
    succeed(validate().arg("--plain-http=registry.invalid")).await;
    assert_eq!(user.proxy.take().len(), 3);
    fail(&mut validate(), "the connection to registry.invalid failed").await;
    assert_eq!(user.proxy.take()[0].method, "CONNECT");
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn pulls_go_to_the_mirror_and_obey_the_allow_list() {
    let server = Server::plain(Auth::Open).await;
    let (user, host) = (User::of(&server).await, &server.host);
    succeed(&mut user.keelson(&format!("bundle push lamp {host}/copy/lamp:1 --plain-http {host}")))
        .await;
    let validate = || {
        user.keelson(&format!(
            "bundle validate origin.invalid/lamp:1 --plain-http {host} --allow-registry {host}"
        ))
    };
    fail(&mut validate(), "origin.invalid is not among the registries").await;
    succeed(validate().arg(format!("--mirror=origin.invalid={host}/copy"))).await;
    assert!(user.proxy.take().is_empty());
}
