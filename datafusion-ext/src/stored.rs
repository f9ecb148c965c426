//! Reads the version of a file that a query was planned on.
//!
//! A store is asked by name for each range, and the name may pass to another file in between. Its
//! chunks can lie in the same places and have sound checksums, so only the store's tag tells.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use fletch_codec::Source;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, GetResultPayload, ObjectMeta, ObjectStore};

use crate::join_error;

/// What errors call a file. A store's paths have no leading slash, which a local one needs.
pub(crate) fn file_name(store: &dyn ObjectStore, path: &Path) -> String {
    let is_root = cfg!(unix) && store.to_string() == "LocalFileSystem(file:///)";
    format!("{}{path}", if is_root { "/" } else { "" })
}

pub(crate) async fn read_range(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    range: Range<u64>,
) -> Result<Bytes> {
    Ok(request(store, object, range).await?.bytes().await?)
}

/// Reads all the ranges from the file that a local store opens for the first. The store's own reads
/// would zero their buffers. `None` if it hands over no file.
pub(crate) async fn read_local_ranges(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    ranges: &[Range<u64>],
) -> Result<Option<Vec<Bytes>>> {
    let Some(first) = ranges.first() else { return Ok(None) };
    let reply = request(store, object, first.clone()).await?;
    let file = match reply.payload {
        GetResultPayload::File(file, _) if reply.range == *first => file,
        _ => return Ok(None),
    };
    let ranges = ranges.to_vec();
    let read = move || ranges.into_iter().map(|range| file.read(range)).collect::<io::Result<_>>();
    Ok(Some(SpawnedTask::spawn_blocking(read).join_unwind().await.map_err(join_error)??))
}

async fn request(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    range: Range<u64>,
) -> Result<GetResult> {
    let reply = store.get_opts(&object.location, GetOptions::new().with_range(Some(range))).await?;
    check_version(object, &reply.meta)?;
    Ok(reply)
}

fn check_version(planned: &ObjectMeta, found: &ObjectMeta) -> Result<()> {
    // Some stores quote a tag in a reply, and not in a listing.
    fn tag(object: &ObjectMeta) -> Option<&str> {
        Some(object.e_tag.as_ref()?.trim_start_matches("W/").trim_matches('"'))
    }
    match tag(planned).zip(tag(found)) {
        Some((planned, found)) if planned != found => {
            exec_err!("the file has been replaced since it was listed")
        }
        _ => Ok(()),
    }
}
