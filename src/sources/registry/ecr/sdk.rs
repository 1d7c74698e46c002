//! Asks AWS for an ECR token with the official SDK, over the registries' own HTTP client.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::ProvideRegion;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_sdk_ecr::config::{BehaviorVersion, IdentityCache, Region, SharedCredentialsProvider};
use aws_sdk_ecr::error::{ConnectorError, ErrorMetadata};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::body::SdkBody;
use parking_lot::Mutex;
use reqwest::Url;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::sources::registry::credentials::{Login, decode_pair};
use crate::sources::registry::error::{Fault, blanked};
use crate::sources::registry::limits;
use crate::sources::registry::transport::{Request, Transport};

/// The node's role is not among these: it is not the pod's, and nobody gave it to Keelson.
#[derive(Clone, Copy)]
enum Identity {
    /// IAM roles for service accounts.
    Web,
    /// EKS Pod Identity.
    Container,
}

impl Identity {
    fn of_pod() -> Option<Self> {
        let signs = [
            ("AWS_WEB_IDENTITY_TOKEN_FILE", Self::Web),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Self::Container),
        ];
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        signs.into_iter().find(|(name, _)| is_set(*name)).map(|(_, identity)| identity)
    }

    fn provider(self, config: &ProviderConfig) -> SharedCredentialsProvider {
        match self {
            Self::Web => SharedCredentialsProvider::new(
                WebIdentityTokenCredentialsProvider::builder().configure(config).build(),
            ),
            Self::Container => SharedCredentialsProvider::new(
                EcsCredentialsProvider::builder().configure(config).build(),
            ),
        }
    }
}

/// A login for the registries of `region` and how long it lasts, or why there is none.
pub async fn token(transport: &Transport, region: &str) -> Result<(Login, Duration), String> {
    let identity = Identity::of_pod().ok_or(
        "Keelson's pod has no AWS identity; give its ServiceAccount an IAM role and restart it, \
         or name a pull Secret",
    )?;
    let connector = Connector { transport: transport.clone(), secrets: Arc::default() };
    let secrets = Arc::clone(&connector.secrets);
    // The SDK logs whole answers, with the keys and tokens in them.
    let asked = ask(identity, connector, region).with_subscriber(NoSubscriber::default()).await;
    asked.map_err(|why| {
        format!("the pod's AWS identity gives no login: {}", blanked(&why, &secrets.lock()))
    })
}

async fn ask(
    identity: Identity,
    connector: Connector,
    region: &str,
) -> Result<(Login, Duration), String> {
    let connector = SharedHttpConnector::new(connector);
    let http = http_client_fn(move |_, _| connector.clone());
    let region = Region::new(region.to_owned());
    let shared = aws_config::defaults(BehaviorVersion::latest())
        .region(region.clone())
        .http_client(http.clone())
        .identity_cache(IdentityCache::no_cache())
        .no_credentials()
        .load()
        .await;
    // A cluster without internet access reaches only its own region's STS.
    let home = EnvironmentVariableRegionProvider::new().region().await.unwrap_or(region);
    let providers = ProviderConfig::without_region()
        .with_region(Some(home))
        .with_http_client(http)
        .with_use_fips(shared.use_fips())
        .with_use_dual_stack(shared.use_dual_stack());
    let config = aws_sdk_ecr::config::Builder::from(&shared);
    let config = config.credentials_provider(identity.provider(&providers)).build();
    let answer = aws_sdk_ecr::Client::from_conf(config).get_authorization_token().send().await;
    let answer = answer.map_err(|error| root_cause(&error))?;
    let token = answer.authorization_data().first().and_then(|data| {
        let (user, password) = decode_pair(data.authorization_token()?)?;
        let expiry = SystemTime::try_from(*data.expires_at()?).ok()?;
        let lifetime = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        Some((Login::Password { user, password }, lifetime))
    });
    token.ok_or_else(|| "ECR's answer holds no token".to_owned())
}

fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    match error.downcast_ref::<ErrorMetadata>() {
        Some(said) => {
            let code = said.code().unwrap_or("with an error");
            format!("AWS answered {code} ({})", said.message().unwrap_or("no message"))
        }
        None if error.is::<std::io::Error>() => format!("its token file cannot be read: {error}"),
        None => error.to_string(),
    }
}

#[derive(Clone)]
struct Connector {
    transport: Transport,
    /// All that were sent. AWS repeats them when it refuses a signature.
    secrets: Arc<Mutex<Vec<String>>>,
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        HttpConnectorFuture::new(async move {
            connector.send(request).await.map_err(|fault| match fault.is_transient() {
                true => ConnectorError::io(fault.into()),
                false => ConnectorError::other(fault.into(), None),
            })
        })
    }
}

impl Connector {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let malformed = || Fault::invalid("an AWS endpoint is no valid URL");
        let (head, body) = request.try_into_http1x().map_err(|_| malformed())?.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|_| malformed())?;
        let body = body.bytes().unwrap_or_default().to_vec();
        self.note_secrets(&url, &head.headers, &body);
        let mut request = Request::new(head.method, url).body(body);
        request.headers = head.headers;
        request.headers.remove(http::header::CONTENT_LENGTH);

        let response = self.transport.send_for_identity(request).await?;
        let mut answer = http::Response::new(SdkBody::empty());
        *answer.status_mut() = response.status();
        answer.headers_mut().clone_from(response.all_headers());
        *answer.body_mut() = response.bytes(limits::TOKEN).await?.into();
        answer.try_into().map_err(|_| Fault::invalid("AWS answered with a malformed header"))
    }

    fn note_secrets(&self, url: &Url, headers: &http::HeaderMap, body: &[u8]) {
        let names = ["authorization", "x-amz-security-token"];
        let in_headers = names.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
        let mut form = url.clone();
        form.set_query(str::from_utf8(body).ok());
        let in_form = form.query_pairs().filter(|(key, _)| key == "WebIdentityToken");
        let mut secrets = self.secrets.lock();
        secrets.extend(in_headers.map(str::to_owned));
        secrets.extend(in_form.map(|(_, token)| token.trim().to_owned()));
    }
}
