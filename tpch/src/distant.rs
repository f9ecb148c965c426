//! The local file system as a distant object store would serve it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fletch_bench::intercept_reads;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

/// Where a session finds the store.
pub(crate) const URL: &str = "distant://files";

/// What was asked of the store.
#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) requests: u64,
    pub(crate) bytes: u64,
}

/// Delays and counts each read.
pub(crate) struct Distant {
    pub(crate) store: Arc<dyn ObjectStore>,
    requests: Arc<AtomicU64>,
    bytes: Arc<AtomicU64>,
}

impl Distant {
    pub(crate) fn new(latency: Duration) -> Self {
        let (requests, bytes) = <(Arc<AtomicU64>, Arc<AtomicU64>)>::default();
        let counts = (requests.clone(), bytes.clone());
        let store = intercept_reads(LocalFileSystem::new(), move |is_head, reply| {
            counts.0.fetch_add(1, Relaxed);
            if !is_head {
                counts.1.fetch_add(reply.range.end - reply.range.start, Relaxed);
            }
            async move {
                tokio::time::sleep(latency).await;
                Ok(reply)
            }
        });
        Self { store, requests, bytes }
    }

    /// The traffic since the last call.
    pub(crate) fn take_traffic(&self) -> Traffic {
        Traffic { requests: self.requests.swap(0, Relaxed), bytes: self.bytes.swap(0, Relaxed) }
    }
}
