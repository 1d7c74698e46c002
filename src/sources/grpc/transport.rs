//! One HTTP/2 connection without TLS, for tonic's client to speak over.
//!
//! A catalog is read over one connection that is then closed, so tonic's own channel, with its
//! balancing, buffering and reconnecting, is left out of the build.

use std::io;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use h2::RecvStream;
use h2::client::SendRequest;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tonic::body::Body;
use tonic::client::GrpcService;

/// How many bytes the server may send ahead.
const WINDOW: u32 = 1 << 20;
const MAX_HEADER_BYTES: u32 = 64 << 10;

pub struct Connection {
    sender: SendRequest<Bytes>,
    /// Dropping it closes the socket.
    _driver: JoinSet<Result<(), h2::Error>>,
}

impl Connection {
    pub async fn open(host_and_port: &str) -> io::Result<Self> {
        let socket = TcpStream::connect(host_and_port).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .handshake(socket)
            .await
            .map_err(io::Error::other)?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        Ok(Self { sender, _driver: driver })
    }
}

impl GrpcService<Body> for Connection {
    type ResponseBody = Body;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Response<Body>, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let sender = self.sender.clone();
        let exchange = async move {
            let (head, body) = request.into_parts();
            let message = body.collect().await?.to_bytes();
            let request = Request::from_parts(head, ());
            let (response, mut upload) = sender.ready().await?.send_request(request, false)?;
            // A server that refuses early closes the stream, and its answer says why.
            let _ = upload.send_data(message, true);
            Ok(response.await?.map(body_of))
        };
        exchange.boxed()
    }
}

/// The data of `incoming`, then its trailers, which hold a call's status.
pub fn body_of(incoming: RecvStream) -> Body {
    let frames = stream::try_unfold(Some(incoming), |incoming| async {
        let Some(mut incoming) = incoming else {
            return Ok::<_, h2::Error>(None);
        };
        match incoming.data().await.transpose()? {
            Some(data) => {
                incoming.flow_control().release_capacity(data.len())?;
                Ok(Some((Frame::data(data), Some(incoming))))
            }
            None => {
                Ok(incoming.trailers().await?.map(|trailers| (Frame::trailers(trailers), None)))
            }
        }
    });
    Body::new(StreamBody::new(futures::StreamExt::fuse(frames)))
}
