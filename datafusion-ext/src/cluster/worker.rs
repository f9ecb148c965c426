//! The server that runs a coordinator's plans.

use std::future::ready;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use datafusion::common::config_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use tokio::runtime::Handle;
use tonic::Request;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::channel::{CONNECTION_WINDOW, Channels, PATIENCE, PING_INTERVAL};
use super::greeting::Greeting;
use super::network::{Network, Offload};
use super::{Token, failures, options};
use crate::codec::restored;
use crate::gpu::{Device, GpuRuntime, Settings};
use crate::{FletchCodec, join_error};

/// A query that ends early cancels many calls at once, which must not be taken for an attack.
const CANCELLED_CALLS: usize = 10_000;

/// A gRPC server that runs parts of queries for the sessions that [`connect`](super::connect) to it.
///
/// A plan can read whatever the worker's process can. So it listens beyond loopback only with a
/// [`Token`], which every call must then present.
#[derive(Debug)]
pub struct Worker {
    listener: TcpListener,
    token: Option<Token>,
    environment: Arc<RuntimeEnv>,
    device: Device,
    gpu: Arc<GpuRuntime>,
}

impl Worker {
    /// Takes `address`, whose port may be 0 for any that is free.
    pub fn bind(address: SocketAddr, token: Option<Token>) -> Result<Self> {
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return config_err!(
                "{address} is not a loopback address, so the worker needs a token; set FLETCH_TOKEN"
            );
        }
        let listener = TcpListener::bind(address).map_err(|error| {
            DataFusionError::from(error).context(format!("listening on {address}"))
        })?;
        Ok(Self {
            listener,
            token,
            environment: Arc::default(),
            device: Device::Cpu,
            gpu: Arc::new(GpuRuntime::absent("it was started without a GPU")),
        })
    }

    /// Gives all queries these object stores, caches and memory pool. By default, it reads only local
    /// files.
    #[must_use]
    pub fn with_runtime_env(self, environment: Arc<RuntimeEnv>) -> Self {
        Self { environment, ..self }
    }

    /// Opens GPU 0 for `gpu`, which fails if there is none, and for `auto`, which does not.
    /// Coordinators take `device` as their default.
    pub fn with_device(self, device: Device) -> Result<Self> {
        let gpu = Arc::new(GpuRuntime::default());
        if device == Device::Gpu {
            gpu.gpu()?;
        }
        match device != Device::Cpu && gpu.gpu().is_ok() {
            true => Ok(Self { device, gpu, ..self }),
            false => Ok(self),
        }
    }

    /// The address that it has taken.
    pub fn local_addr(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Runs plans on the threads of the current Tokio runtime, until the future is dropped.
    pub async fn serve(self) -> Result<()> {
        let Self { listener, token, environment, device, gpu } = self;
        let greeting = Greeting { threads: Handle::current().metrics().num_workers(), device };
        let channels = Channels::try_new()?;
        let sessions = move |query| ready(session(query, &channels, &gpu));
        let service = datafusion_distributed::Worker::from_session_builder(sessions)
            .with_runtime_env(environment)
            .with_version(greeting.to_string())
            .into_worker_server();
        let service = InterceptedService::new(
            Offload { service, compute: Handle::current() },
            move |request: Request<()>| {
                token.as_ref().map_or(Ok(()), |token| token.admit(&request)).map(|()| request)
            },
        );

        listener.set_nonblocking(true)?;
        let network = Network::start()?;
        let calls =
            TcpIncoming::from(network.host(|| tokio::net::TcpListener::from_std(listener))?);
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PATIENCE))
            .http2_max_pending_accept_reset_streams(Some(CANCELLED_CALLS))
            .initial_connection_window_size(CONNECTION_WINDOW)
            .serve_with_incoming(service, calls.with_nodelay(Some(true)));
        let served = network.host(|| SpawnedTask::spawn(server)).join_unwind().await;
        served.map_err(join_error)?.map_err(|error| DataFusionError::External(error.into()))
    }
}

/// The session of one task.
fn session(
    query: WorkerQueryContext,
    channels: &Channels,
    gpu: &Arc<GpuRuntime>,
) -> Result<SessionState> {
    let WorkerQueryContext { mut builder, headers } = query;
    let config = builder.config().get_or_insert_default();
    options::read(&headers, config.options_mut())?;
    // A plan names the peers to call. They get the token that came with it and never the worker's
    // own, so no plan can send a secret anywhere that its author did not already have.
    config.set_distributed_channel_resolver(channels.with_token(Token::presented(&headers)));
    config.set_distributed_user_codec(FletchCodec::new());
    config.set_distributed_worker_plan_rewrite_handler(|event: WorkerPlanRewriteEvent| {
        let plan = restored(event.plan, event.session_config.options())?;
        failures::report(plan).map(WorkerPlanRewriteEventResponse::new)
    });

    let device = config.options().extensions.get::<Settings>().map(|settings| settings.device);
    config.set_extension(match device == Some(Device::Auto) && gpu.gpu().is_err() {
        true => Arc::new(GpuRuntime::stand_in()),
        false => Arc::clone(gpu),
    });
    Ok(builder.build())
}
