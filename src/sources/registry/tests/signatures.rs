//! Signatures that the real cosign made, in each of its formats.

use super::support::{PASSWORD, command, docker_config, succeed};
use super::*;
use crate::sources::registry::{Error, PublicKeys, pin};

const TAG: &[&str] = &["sign", "--new-bundle-format=false"];
const REFERRER: &[&str] =
    &["sign", "--new-bundle-format=false", "--registry-referrers-mode=oci-1-1"];
const BUNDLE: &[&str] = &["sign", "--new-bundle-format=true"];

struct Signer<'a> {
    published: &'a Published,
    home: tempfile::TempDir,
    key: String,
}

impl<'a> Signer<'a> {
    async fn new(published: &'a Published, algorithm: &'static rcgen::SignatureAlgorithm) -> Self {
        let home = tempfile::tempdir().unwrap();
        let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
        std::fs::write(home.path().join("key.pem"), key.serialize_pem()).unwrap();
        std::fs::write(
            home.path().join("config.json"),
            docker_config(&published.server.host, PASSWORD),
        )
        .unwrap();
        let signer = Self { published, home, key: key.public_key_pem() };
        signer.cosign(&["import-key-pair", "--key=key.pem", "--output-key-prefix=cosign"]).await;
        signer
    }

    async fn cosign(&self, arguments: &[&str]) {
        let outside = Proxy::to(&self.published.server.host).await;
        let mut cosign = command("cosign", self.home.path(), &outside);
        cosign
            .env("COSIGN_PASSWORD", "")
            .env("COSIGN_EXPERIMENTAL", "1")
            .env("DOCKER_CONFIG", self.home.path());
        succeed(cosign.args(arguments)).await;
        assert!(outside.take().is_empty(), "cosign must stay on loopback");
    }

    async fn sign(&self, how: &[&str]) {
        let image = format!("{}/team/image@{}", self.published.server.host, self.published.digest);
        let offline = [
            "--yes",
            "--key=cosign.key",
            "--use-signing-config=false",
            "--tlog-upload=false",
            &image,
        ];
        self.cosign(&[how, &offline].concat()).await;
    }
}

async fn verify(published: &Published, digest: &str, keys: &[&str]) -> Result<(), Error> {
    let keys: Vec<_> = keys.iter().map(|key| (*key).to_owned()).collect();
    let keys = PublicKeys::from_pem(&keys).unwrap();
    let (reference, digest, login) =
        (pin(&published.reference, digest), digest.to_owned(), published.login.clone());
    // Spawned, as the controller does, which needs the future to be `Send`.
    let task = async move { client(&[], None).verify(&reference, &digest, &keys, &login).await };
    tokio::spawn(task).await.unwrap()
}

fn stranger() -> String {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().public_key_pem()
}

#[track_caller]
fn assert_untrusted(outcome: Result<(), Error>, why: &str) {
    let error = outcome.unwrap_err();
    assert_says(&error, why);
    assert!(error.is_untrusted());
}

async fn only_the_right_key_and_image_pass(
    format: &[&str],
    algorithm: &'static rcgen::SignatureAlgorithm,
) {
    let published = Published::new(Auth::Basic, &sample()).await;
    let (signer, digest) = (Signer::new(&published, algorithm).await, &published.digest);
    assert_untrusted(verify(&published, digest, &[&signer.key]).await, "is not signed");
    signer.sign(format).await;
    verify(&published, digest, &[&stranger(), &signer.key]).await.unwrap();
    assert_untrusted(
        verify(&published, digest, &[&stranger()]).await,
        "no signature by any of the configured keys",
    );

    // The same signature, offered for another image.
    let mut seen = published.proxy.take().into_iter().rev();
    let tagged = seen
        .find(|seen| seen.uri.path().contains("/manifests/sha256-") && seen.answer.status() == 200);
    let list = tagged.unwrap().answer;
    published.proxy.tamper(move |seen| {
        seen.uri.path().contains("/manifests/sha256-").then(|| list.clone().map(Body::from))
    });
    let other = crate::digest::sha256("other");
    assert_untrusted(verify(&published, &other, &[&signer.key]).await, "made for another image");
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn a_signature_under_its_tag() {
    only_the_right_key_and_image_pass(TAG, &rcgen::PKCS_ECDSA_P256_SHA256).await;
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn a_signature_as_a_referrer() {
    only_the_right_key_and_image_pass(REFERRER, &rcgen::PKCS_ECDSA_P256_SHA256).await;
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn a_signature_as_a_bundle() {
    only_the_right_key_and_image_pass(BUNDLE, &rcgen::PKCS_ECDSA_P256_SHA256).await;
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn other_kinds_of_key() {
    for algorithm in
        [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ECDSA_P521_SHA512, &rcgen::PKCS_RSA_SHA256]
    {
        for format in [TAG, BUNDLE] {
            only_the_right_key_and_image_pass(format, algorithm).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn an_attestation_is_no_signature() {
    let published = Published::new(Auth::Open, &sample()).await;
    let signer = Signer::new(&published, &rcgen::PKCS_ECDSA_P256_SHA256).await;
    std::fs::write(signer.home.path().join("scan.json"), r#"{"passed":false}"#).unwrap();
    signer.sign(&["attest", "--predicate=scan.json", "--type=https://scan.example/v1"]).await;
    assert_untrusted(verify(&published, &published.digest, &[&signer.key]).await, "is not signed");
    assert!(published.proxy.take().iter().any(|seen| seen.uri.path().contains("/blobs/")));
}

#[tokio::test]
#[ignore = "needs a registry and cosign"]
async fn the_referrers_api_is_paged_and_its_failure_is_no_verdict() {
    let published = Published::new(Auth::Open, &sample()).await;
    let (signer, digest) =
        (Signer::new(&published, &rcgen::PKCS_ECDSA_P256_SHA256).await, &published.digest);
    signer.sign(BUNDLE).await;
    verify(&published, digest, &[&signer.key]).await.unwrap();
    // The registry has no such API, so the proxy serves the list from the bare tag through it.
    let tag = digest.replace(':', "-");
    let list =
        published.proxy.take().into_iter().find(|seen| seen.uri.path().ends_with(&tag)).unwrap();
    for status in [200, 500] {
        let (list, tag) = (list.answer.body().clone(), tag.clone());
        published.proxy.tamper(move |seen| match (seen.uri.path(), seen.uri.query()) {
            (_, Some("page=2")) => Some(answer(status, &[], list.clone())),
            (path, _) if path.contains("/referrers/") => {
                let next = format!("<{path}?page=2>; rel=\"next\"");
                Some(answer(200, &[("link", &next)], r#"{"schemaVersion":2,"manifests":[]}"#))
            }
            (path, _) => path.ends_with(&tag).then(|| answer(404, &[], "")),
        });
        let outcome = verify(&published, digest, &[&signer.key]).await;
        assert_eq!(
            outcome.map_err(|error| error.is_untrusted()),
            if status == 200 { Ok(()) } else { Err(false) }
        );
    }
}

#[test]
fn keys_survive_yaml_and_bad_ones_are_named() {
    let key = stranger();
    for text in [key.replace('\n', " "), key.replace('\n', "\r\n  "), key.repeat(2)] {
        assert!(PublicKeys::from_pem(&[text]).is_ok());
    }
    for (text, complaint) in [
        (String::new(), "expected a PEM block"),
        (key[..60].to_owned(), "cut short"),
        (
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().public_key_pem(),
            "Ed25519 signatures cannot be checked",
        ),
        ("-----BEGIN PUBLIC KEY-----AAAA-----END PUBLIC KEY-----".to_owned(), "no ECDSA or RSA"),
        (rcgen::KeyPair::generate().unwrap().serialize_pem(), "a private key"),
    ] {
        let error = PublicKeys::from_pem(&[key.clone(), text]).err().unwrap();
        assert_says(&error, "publicKeys[1]");
        assert_says(&error, complaint);
    }
    assert_says(PublicKeys::from_pem(&[]).err().unwrap(), "empty");
}
