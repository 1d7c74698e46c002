//! Stands in front of a registry, records each request and lets a test spoil the answer.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, Uri};
use parking_lot::Mutex;

/// A request, and the registry's answer to it.
pub struct Exchange {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub answer: Response<Bytes>,
}

type Tamper = Box<dyn FnMut(&Exchange) -> Option<Response<Body>> + Send>;

pub struct Proxy {
    pub host: String,
    seen: Arc<Mutex<Vec<Exchange>>>,
    tamper: Arc<Mutex<Tamper>>,
}

impl Proxy {
    /// Sends every request to `upstream`, whichever host it names, and opens no tunnels.
    pub async fn to(upstream: &str) -> Self {
        let seen = Arc::<Mutex<Vec<Exchange>>>::default();
        let tamper = Arc::new(Mutex::new(Box::new(|_: &Exchange| None) as Tamper));
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (log, spoil, upstream) = (Arc::clone(&seen), Arc::clone(&tamper), upstream.to_owned());
        let relay = move |method: Method, uri: Uri, headers: HeaderMap, body: Body| async move {
            let mut answer = Response::new(Bytes::new());
            *answer.status_mut() = StatusCode::BAD_GATEWAY;
            if let Some(path) = uri.path_and_query() {
                let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
                let request = client.request(method.clone(), format!("http://{upstream}{path}"));
                if let Ok(real) = request.headers(headers.clone()).body(body).send().await {
                    *answer.status_mut() = real.status();
                    *answer.headers_mut() = real.headers().clone();
                    *answer.body_mut() = real.bytes().await.unwrap_or_default();
                }
            }
            let exchange = Exchange { method, uri, headers, answer };
            let spoiled = spoil.lock()(&exchange);
            let answer = spoiled.unwrap_or_else(|| exchange.answer.clone().map(Body::from));
            log.lock().push(exchange);
            answer
        };
        Self { host: super::serve(axum::Router::new().fallback(relay)).await, seen, tamper }
    }

    /// From now on, an answer that `tamper` gives takes the place of the registry's.
    pub fn tamper(&self, tamper: impl FnMut(&Exchange) -> Option<Response<Body>> + Send + 'static) {
        *self.tamper.lock() = Box::new(tamper);
    }

    /// The exchanges since the last call.
    pub fn take(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.seen.lock())
    }
}
