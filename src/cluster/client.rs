//! The HTTP client for a kubeconfig.
//!
//! kube's own refuses two kinds of certificate that kubectl takes, and runs a credential plugin
//! three times.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::{Client, connect::Connect};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::client::retry::RetryPolicy;
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder};

use crate::tls::Verifier;

pub fn connect(mut config: Config) -> Result<kube::Client> {
    // An error says that there is one already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let login = config.auth_layer()?;
    if login.is_some() {
        // The plugin gave a token, so it need not be asked for a certificate.
        (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
    }
    let tls = tls(&mut config)?;
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);

    macro_rules! through {
        ($connector:expr) => {{
            let mut connector =
                TimeoutConnector::new(secured($connector, tls, &config.tls_server_name)?);
            connector.set_connect_timeout(config.connect_timeout);
            connector.set_read_timeout(config.read_timeout);
            connector.set_write_timeout(config.write_timeout);
            client(connector, login, &config)
        }};
    }
    let Some(url) = &config.proxy_url else { return through!(direct) };
    let proxies = Matcher::builder().all(url.to_string()).build();
    let proxy = proxies.intercept(&Uri::from_static("https://cluster"));
    let proxy = proxy.context("the proxy must be an http, https or socks5 URL")?;
    match proxy.uri().scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy.uri().clone(), direct);
            through!(match proxy.raw_auth() {
                Some((user, password)) => socks.with_auth(user.into(), password.into()),
                None => socks,
            })
        }
        Some("http" | "https") => {
            let tunnel = Tunnel::new(proxy.uri().clone(), secured(direct, tls.clone(), &None)?);
            through!(match proxy.basic_auth() {
                Some(header) => tunnel.with_auth(header.clone()),
                None => tunnel,
            })
        }
        _ => bail!("the proxy must be an http, https or socks5 URL"),
    }
}

fn client(
    connector: impl Connect + Clone + Send + Sync + 'static,
    login: Option<AuthLayer>,
    config: &Config,
) -> Result<kube::Client> {
    let http = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(login)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}

fn secured<C>(connector: C, tls: ClientConfig, name: &Option<String>) -> Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = name {
        let name = name.clone().try_into().context("tls-server-name")?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

fn tls(config: &mut Config) -> Result<ClientConfig> {
    let identity = take_identity(&mut config.auth_info)?;
    let mut tls = config.rustls_client_config()?;
    let provider = Arc::clone(tls.crypto_provider());
    if let Some((chain, key)) = identity {
        // Not through rustls's builder, which would refuse a certificate of X.509 version 1.
        let key = provider.key_provider.load_private_key(key).context("client-key")?;
        tls.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    }
    // In a pod, kube's verifier follows the file of the authority as that is rotated.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    if let Some(roots) = config.root_cert.clone().filter(|_| is_fixed) {
        let named = roots.into_iter().map(CertificateDer::from).collect();
        tls.dangerous().set_certificate_verifier(Arc::new(Verifier::new(named, false, provider)));
    }
    Ok(tls)
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

fn take_identity(user: &mut AuthInfo) -> Result<Option<Identity>> {
    let key = user.client_key_data.take().map(|key| key.expose_secret().to_owned());
    let key = inline_or_file(key, user.client_key.take()).context("client-key")?;
    let chain = inline_or_file(user.client_certificate_data.take(), user.client_certificate.take());
    match (chain.context("client-certificate")?, key) {
        (None, _) => Ok(None),
        (Some(_), None) => bail!("the kubeconfig has a client-certificate and no client-key"),
        (Some(chain), Some(key)) => {
            let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok();
            let chain = chain.filter(|chain| !chain.is_empty());
            // The parser's own errors may quote the key.
            let key = PrivateKeyDer::from_pem_slice(&key).ok();
            Ok(Some((
                chain.context("client-certificate holds no PEM certificate")?,
                key.context("client-key holds no unencrypted PEM key")?,
            )))
        }
    }
}

fn inline_or_file(base64: Option<String>, path: Option<String>) -> Result<Option<Vec<u8>>> {
    Ok(match (base64.filter(|it| !it.is_empty()), path.filter(|it| !it.is_empty())) {
        (Some(text), _) => {
            let bytes = BASE64_STANDARD.decode(String::from_iter(text.split_whitespace()));
            Some(bytes.map_err(|_| anyhow!("its data is not base64"))?)
        }
        (None, Some(path)) => Some(std::fs::read(&path).context(path)?),
        (None, None) => None,
    })
}
