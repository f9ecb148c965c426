//! Reads the version of a file that a query was planned on.
//!
//! A store is asked by name for each range, and the name may pass to another file in between. Its
//! chunks can lie in the same places and have sound checksums, so only the store's tag tells.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use fletch_codec::Source;
use object_store::path::Path;
use object_store::{
    GetOptions, GetResult, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt,
};

use crate::join_error;

/// What errors call a file. A store's paths have no leading slash, which a local one needs.
pub(crate) fn file_name(store: &dyn ObjectStore, path: &Path) -> String {
    format!("{}{path}", if cfg!(unix) && is_local(store) { "/" } else { "" })
}

/// Whether it is the local file system, from its root. A store cannot be downcast.
pub(crate) fn is_local(store: &dyn ObjectStore) -> bool {
    store.to_string() == "LocalFileSystem(file:///)"
}

pub(crate) async fn read_range(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    range: Range<u64>,
) -> Result<Bytes> {
    match request(store, object, range).await?.bytes().await {
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(replaced_or(store, object, error.into()).await),
    }
}

/// The file that a local store opens for a read of `range`. `None` if it hands over none.
pub(crate) async fn open_local(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    range: Range<u64>,
) -> Result<Option<File>> {
    let reply = request(store, object, range.clone()).await?;
    Ok(match reply.payload {
        GetResultPayload::File(file, _) if reply.range == range => Some(file),
        _ => None,
    })
}

/// Reads all the ranges from the file that a local store opens for the first. The store's own reads
/// would zero their buffers. `None` if it hands over no file.
pub(crate) async fn read_local_ranges(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    ranges: &[Range<u64>],
) -> Result<Option<Vec<Bytes>>> {
    let Some(first) = ranges.first() else { return Ok(None) };
    let Some(file) = open_local(store, object, first.clone()).await? else { return Ok(None) };
    let ranges = ranges.to_vec();
    let read = move || ranges.into_iter().map(|range| file.read(range)).collect::<io::Result<_>>();
    match SpawnedTask::spawn_blocking(read).join_unwind().await.map_err(join_error)? {
        Ok(parts) => Ok(Some(parts)),
        Err(error) => Err(replaced_or(store, object, error.into()).await),
    }
}

async fn request(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    range: Range<u64>,
) -> Result<GetResult> {
    match store.get_opts(&object.location, GetOptions::new().with_range(Some(range))).await {
        Ok(reply) => check_version(object, &reply.meta).map(|()| reply),
        Err(error) => Err(replaced_or(store, object, error.into()).await),
    }
}

/// A file that has shrunk lacks the range that was asked for, and a store says only that.
async fn replaced_or(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    error: DataFusionError,
) -> DataFusionError {
    // After any other failure of a server, one more request would only double the wait.
    if !is_local(store) && !error.to_string().to_lowercase().contains("range") {
        return error;
    }
    let found = store.head(&object.location).await;
    found.ok().and_then(|found| check_version(object, &found).err()).unwrap_or(error)
}

fn check_version(planned: &ObjectMeta, found: &ObjectMeta) -> Result<()> {
    // Some stores quote a tag in a reply, and not in a listing.
    fn tag(object: &ObjectMeta) -> Option<&str> {
        Some(object.e_tag.as_ref()?.trim_start_matches("W/").trim_matches('"'))
    }
    let tags_differ = tag(planned).zip(tag(found)).is_some_and(|(planned, found)| planned != found);
    if tags_differ || planned.size != found.size {
        return exec_err!("the file has been replaced since it was listed");
    }
    Ok(())
}
