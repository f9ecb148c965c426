//! Connections to workers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::Request;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use url::Url;

use super::client::{Client, blame};
use super::network::Network;
use super::{Token, WorkerUrl};

/// How long a peer may take to connect, or to answer a ping, before it counts as lost.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(2);

/// The most that HTTP/2 allows. Streams whose readers have paused must not use up the window of the
/// connection, since what those readers wait for may be on the same one.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const STREAM_WINDOW: u32 = 4 << 20;

/// One connection to each worker, made when it is first used and again after it breaks.
#[derive(Debug, Clone)]
pub(super) struct Channels {
    network: Arc<Network>,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
    token: Option<Token>,
}

impl Channels {
    pub(super) fn try_new() -> Result<Self> {
        Ok(Self { network: Arc::new(Network::start()?), open: Arc::default(), token: None })
    }

    /// The same connections, for calls that present `token`.
    pub(super) fn with_token(&self, token: Option<Token>) -> Self {
        Self { token, ..self.clone() }
    }

    pub(super) fn client(&self, url: &WorkerUrl) -> Result<Client> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(&url.0) {
            let endpoint =
                endpoint(&url.0).map_err(|e| blame(url, DataFusionError::External(e.into())))?;
            open.insert(url.0.clone(), self.network.host(|| endpoint.connect_lazy()));
        }
        let channel = WithToken { channel: open[&url.0].clone(), token: self.token.clone() };
        Ok(Client::new(url.clone(), create_worker_client(BoxCloneSyncChannel::new(channel))))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(Box::new(self.client(&url.as_str().parse()?)?))
    }
}

fn endpoint(url: &Url) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = Endpoint::from_shared(url.to_string())?
        .connect_timeout(PATIENCE)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PATIENCE)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_stream_window_size(STREAM_WINDOW);
    match url.scheme() {
        "https" => {
            endpoint.tls_config(ClientTlsConfig::new().with_native_roots().timeout(PATIENCE))
        }
        _ => Ok(endpoint),
    }
}

/// Adds the token to every call. The client takes no interceptor, and not every call has headers.
#[derive(Clone)]
struct WithToken {
    channel: Channel,
    token: Option<Token>,
}

impl Service<Request<Body>> for WithToken {
    type Response = <Channel as Service<Request<Body>>>::Response;
    type Error = <Channel as Service<Request<Body>>>::Error;
    type Future = <Channel as Service<Request<Body>>>::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(token) = &self.token {
            token.present(request.headers_mut());
        }
        self.channel.call(request)
    }
}
