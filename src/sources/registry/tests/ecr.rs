//! Which hosts are ECR's, and when a token is replaced. Nothing here sends a request.

use std::time::{Duration, Instant};

use crate::sources::registry::credentials::Login;
use crate::sources::registry::ecr::{Slot, region_of};
use crate::sources::registry::transport::is_on_node;

#[test]
fn only_ecrs_own_hosts_get_its_token() {
    for (host, region) in [
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", Some("eu-west-1")),
        ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com:443", Some("us-gov-west-1")),
        ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
        ("123456789012.dkr-ecr.eu-west-1.on.aws", Some("eu-west-1")),
        ("123456789012.dkr-ecr.cn-north-1.on.amazonwebservices.com.cn", Some("cn-north-1")),
        ("123456789012.dkr.ecr.eusc-de-east-1.amazonaws.eu", Some("eusc-de-east-1")),
        ("123456789012.dkr.ecr.s3-eusc-de-east-1.amazonaws.eu", None),
        ("public.ecr.aws", None),
        ("123456789012.dkr.ecr.s3.amazonaws.com", None),
        ("123456789012.dkr.ecr.s3-eu-west-1.amazonaws.com", None),
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.com", None),
        ("a.123456789012.dkr.ecr.eu-west-1.amazonaws.com", None),
    ] {
        assert_eq!(region_of(host), region, "{host}");
    }
}

#[test]
fn the_pod_identity_agent_needs_neither_tls_nor_the_proxy() {
    let urls = ["http://169.254.170.23/v1", "http://[fd00:ec2::23]/v1", "http://agent.example/v1"];
    assert_eq!(urls.map(|url| is_on_node(&url.parse().unwrap())), [true, true, false]);
}

#[tokio::test]
async fn a_token_is_replaced_halfway_and_serves_to_its_end_while_that_fails() {
    let (mut slot, start) = (Slot::default(), Instant::now());
    let minutes = |count: u64| Duration::from_secs(60 * count);
    for (minute, offered, used) in [
        (0, Ok("first"), Some("first")),
        (359, Ok("early"), Some("first")),
        (360, Ok("second"), Some("second")),
        (720, Err("down"), Some("second")),
        (724, Ok("hasty"), Some("second")),
        (1079, Err("down"), Some("second")),
        (1080, Err("down"), None),
        (1081, Ok("third"), Some("third")),
    ] {
        let (now, login) =
            (start + minutes(minute), |text: &str| Login::RegistryToken(text.into()));
        let ask = async { offered.map(|text| (login(text), minutes(720))).map_err(str::to_owned) };
        assert!(slot.login(now, || now, ask).await.ok() == used.map(login), "minute {minute}");
    }
}
