//! TLS, logins and tokens, and where a secret may and may not go.

use std::sync::Arc;

use super::support::{IDENTITY_TOKEN, PASSWORD, TokenService, docker_config};
use super::*;

fn trusting(server: &Server) -> Registry {
    Registry::new(&options(&["--registry-ca", &server.ca_file()]), None).unwrap()
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn tls_needs_a_known_authority_and_never_falls_back() {
    let server = Server::tls(Auth::Basic).await;
    let (reference, login) = (format!("{}/a:1", server.host), login(&server.host));
    push(&trusting(&server), &reference, &sample(), &login).await;
    assert_eq!(pull(&trusting(&server), &reference, &login).await, sample());
    let other = Server::tls(Auth::Open).await;
    assert_says(refusal(&trusting(&other), &reference, &login).await, "invalid peer certificate");

    let plain = Server::plain(Auth::Open).await;
    let error = refusal(&trusting(&server), &format!("{}/a:1", plain.host), &login).await;
    assert_says(error, &format!("add --plain-http {}", plain.host));
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_self_signed_authority_may_serve_if_it_is_named_current_and_for_this_host() {
    let start = |name: &str, last_year| {
        let mut own = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        own.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        own.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let pem = own.self_signed(&key).unwrap().pem();
        Server::start(Auth::Open, Some([pem.clone(), pem, key.serialize_pem()]))
    };
    let good = start("127.0.0.1", 4000).await;
    let (expired, misnamed) = (start("127.0.0.1", 2000).await, start("other.example", 4000).await);
    for (server, trusted, outcome) in [
        (&good, &good, "404 Not Found"),
        (&good, &misnamed, "--registry-ca"),
        (&expired, &expired, "expired"),
        (&misnamed, &misnamed, "not valid for name"),
    ] {
        let reference = format!("{}/a:1", server.host);
        assert_says(refusal(&trusting(trusted), &reference, &anonymous()).await, outcome);
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn each_call_uses_its_own_logins_and_tries_them_in_turn() {
    let tokens = TokenService::start(300).await;
    for auth in [Auth::Basic, Auth::Token(&tokens)] {
        let published = Published::new(auth, &sample()).await;
        let (client, host, reference) =
            (client(&[], None), &published.proxy.host, &published.reference);
        let (old, new) = (docker_config(host, "outdated"), docker_config(host, PASSWORD));
        assert_eq!(pull(&client, reference, &credentials(&[old.clone(), new])).await, sample());
        let error = refusal(&client, reference, &credentials(&[old])).await;
        assert_says(&error, "401 Unauthorized");
        assert_says(&error, &format!("the login for {host}"));
        assert_says(refusal(&client, reference, &anonymous()).await, "provide a login");
        assert_eq!(published.pull(&client).await, sample());
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn identity_tokens_are_exchanged_and_strangers_get_public_images() {
    let tokens = TokenService::start(300).await;
    let server = Server::tls(Auth::Token(&tokens)).await;
    let flags = ["--registry-ca", &server.ca_file(), "--plain-http", &tokens.host];
    let client = Registry::new(&options(&flags), None).unwrap();
    let config =
        serde_json::json!({ "auths": { &server.host: { "identitytoken": IDENTITY_TOKEN } } });
    let (reference, login) =
        (format!("{}/public/a:1", server.host), credentials(&[config.to_string()]));
    push(&client, &reference, &sample(), &login).await;
    assert_eq!(pull(&client, &reference, &anonymous()).await, sample());

    let issued = tokens.issued();
    assert_says(refusal(&trusting(&server), &reference, &login).await, "without TLS");
    assert_eq!(tokens.issued(), issued);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn concurrent_pulls_share_one_token() {
    let tokens = TokenService::start(300).await;
    let published = Arc::new(Published::new(Auth::Token(&tokens), &sample()).await);
    let (client, before) = (Arc::new(client(&[], None)), tokens.issued());
    let pulls = (0..20).map(|_| {
        let (published, client) = (Arc::clone(&published), Arc::clone(&client));
        tokio::spawn(async move { published.pull(&client).await })
    });
    for pulled in futures::future::join_all(pulls).await {
        assert_eq!(pulled.unwrap(), sample());
    }
    assert_eq!(tokens.issued() - before, 1);
    published.proxy.take();
    published.pull(&client).await;
    assert_eq!(published.proxy.take().len(), 3, "manifest, configuration and layer");
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_token_is_renewed_when_it_expires_or_is_refused() {
    for (lifetime, refusals) in [(0, 0), (300, 1)] {
        let tokens = TokenService::start(lifetime).await;
        let published = Published::new(Auth::Token(&tokens), &sample()).await;
        let client = client(&[], None);
        published.pull(&client).await;
        let challenge = format!("Bearer realm=\"http://{}/token\",service=\"test\"", tokens.host);
        let mut left = 0..refusals;
        published.proxy.tamper(move |_| {
            left.next().map(|_| answer(401, &[("www-authenticate", &challenge)], ""))
        });
        let before = tokens.issued();
        client.digest(&published.reference, &published.login).await.unwrap();
        assert_eq!(tokens.issued() - before, 1);
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn credentials_do_not_follow_a_redirect_to_blob_storage() {
    let open = Published::new(Auth::Open, &sample()).await;
    let (storage, storage_host) = (&open.proxy, open.proxy.host.clone());
    let published = Published::new(Auth::Basic, &sample()).await;
    published.proxy.tamper(move |seen| {
        let location = format!("http://{storage_host}{}?signature=s3cret", seen.uri.path());
        is_layer(seen).then(|| answer(307, &[("location", &location)], ""))
    });
    assert_eq!(published.pull(&client(&[], None)).await, sample());

    let challenge = format!("Bearer realm=\"http://{}/token\"", storage.host);
    storage.tamper(move |seen| match seen.uri.path() {
        "/token" => Some(answer(200, &[], r#"{"token": "visitor"}"#)),
        _ => Some(answer(401, &[("www-authenticate", &challenge)], "")),
    });
    let error = published.refusal(&client(&[], None)).await.to_string();
    assert_says(&error, "the registry's storage");
    assert!(!error.contains("s3cret"));

    let strict = Registry::new(&options(&["--plain-http", &published.proxy.host]), None).unwrap();
    assert_says(published.refusal(&strict).await, "without TLS");
    let seen = storage.take();
    let shown = Vec::from_iter(seen.iter().map(|seen| seen.headers.get("authorization")));
    assert_eq!(shown, [None, None, None, Some(&"Bearer visitor".try_into().unwrap())]);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_host_that_the_registry_redirects_to_gets_a_token_of_its_own() {
    let tokens = TokenService::start(300).await;
    let backend = Server::plain(Auth::Token(&tokens)).await;
    let (client, host) = (client(&[], None), backend.host.clone());
    push(&client, &format!("{host}/public/mirror:1"), &sample(), &login(&host)).await;
    let front = Published::new(Auth::Basic, &sample()).await;
    front.proxy.tamper(move |seen| {
        let path = seen.uri.path().replace("team/image", "public/mirror");
        let location = format!("http://{host}{path}");
        seen.answer.status().is_success().then(|| answer(307, &[("location", &location)], ""))
    });
    assert_eq!(front.pull(&client).await, sample());
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_secret_that_the_registry_repeats_stays_out_of_the_error() {
    let tokens = TokenService::start(300).await;
    for (auth, scheme) in [(Auth::Basic, "Basic"), (Auth::Token(&tokens), "Bearer")] {
        let published = Published::new(auth, &sample()).await;
        published.proxy.tamper(|seen| {
            let header = seen.headers.get("authorization")?.to_str().unwrap();
            let body =
                serde_json::json!({ "errors": [{ "message": format!("{header} {PASSWORD}\n") }] });
            Some(answer(400, &[], body.to_string()))
        });
        assert_says(published.refusal(&client(&[], None)).await, &format!("({scheme} *** ***\\n)"));
    }
}
