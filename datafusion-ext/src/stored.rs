//! Reads the version of a file that a query was planned on.
//!
//! A store is asked by name for each range, and the name may pass to another file in between. Its
//! chunks can lie in the same places and have sound checksums, so only the store's tag tells.

use std::ops::Range;

use bytes::Bytes;
use datafusion::common::exec_err;
use datafusion::error::Result;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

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
    let reply = store.get_opts(&object.location, GetOptions::new().with_range(Some(range))).await?;
    check_version(object, &reply.meta)?;
    Ok(reply.bytes().await?)
}

/// Opens a local file once for all the ranges.
pub(crate) async fn read_local_ranges(
    store: &dyn ObjectStore,
    object: &ObjectMeta,
    ranges: &[Range<u64>],
) -> Result<Vec<Bytes>> {
    let parts = store.get_ranges(&object.location, ranges).await;
    check_version(object, &store.head(&object.location).await?)?;
    Ok(parts?)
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
