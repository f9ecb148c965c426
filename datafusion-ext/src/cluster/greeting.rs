//! What a worker says of itself.

use std::fmt;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion_distributed::{GetWorkerInfoRequest, WorkerChannel};
use futures::future::try_join_all;

use super::WorkerUrl;
use super::channel::Channels;
use super::client::blame;
use crate::gpu::Device;

/// Plans and hashes may differ between releases, so a cluster runs only one.
const RELEASE: &str = concat!("fletch ", env!("CARGO_PKG_VERSION"));

pub(super) struct Greeting {
    pub(super) threads: usize,
    pub(super) device: Device,
}

impl Greeting {
    /// Fails as soon as one of the workers does.
    pub(super) async fn from_all(workers: &[WorkerUrl], channels: &Channels) -> Result<Vec<Self>> {
        let greet = |url| async move {
            let text =
                channels.client(url)?.get_worker_info(GetWorkerInfoRequest {}).await?.version;
            let stranger = || exec_datafusion_err!("it runs {text:?}, and this is {RELEASE}");
            Self::parse(&text).ok_or_else(|| blame(url, stranger()))
        };
        try_join_all(workers.iter().map(greet)).await
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix(RELEASE)?.strip_prefix(" threads=")?;
        let (threads, device) = text.split_once(" device=")?;
        Some(Self { threads: threads.parse().ok()?, device: device.parse().ok()? })
    }
}

impl fmt::Display for Greeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{RELEASE} threads={} device={}", self.threads, self.device)
    }
}
