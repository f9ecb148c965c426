//! Fetches footers, and keeps them in the session's metadata cache.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::HashMap;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::cache::cache_manager::{
    CachedFileMetadataEntry, FileMetadata, FileMetadataCache,
};
use fletch_codec::Footer;
use futures::TryFutureExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::external;

/// How much of a file's end the first request asks for. Most footers fit.
const TAIL_GUESS: u64 = 64 << 10;

/// What planning and scanning need to know about one file.
#[derive(Clone)]
pub(crate) struct Metadata {
    pub(crate) footer: Footer,
    pub(crate) schema: SchemaRef,
}

impl Metadata {
    /// Returns the cached metadata of `object` if it is still current, and else fetches it.
    pub(crate) async fn load(
        store: &dyn ObjectStore,
        object: &ObjectMeta,
        cache: Option<&FileMetadataCache>,
    ) -> Result<Self> {
        // The cache is shared with other formats, so an entry may have another type.
        if let Some(entry) = cache.and_then(|cache| cache.get(&object.location))
            && entry.is_valid_for(object)
            && entry.meta.e_tag == object.e_tag
            && let Some(metadata) = entry.file_metadata.as_any().downcast_ref::<Self>()
        {
            return Ok(metadata.clone());
        }
        let metadata = Self::fetch(store, object).await?;
        if let Some(cache) = cache {
            let entry = CachedFileMetadataEntry::new(object.clone(), Arc::new(metadata.clone()));
            cache.put(&object.location, entry);
        }
        Ok(metadata)
    }

    async fn fetch(store: &dyn ObjectStore, object: &ObjectMeta) -> Result<Self> {
        let (name, size) = (object.location.as_ref(), object.size);
        let last = |len: u64| {
            let reply = store.get_range(&object.location, size.saturating_sub(len)..size);
            reply.map_err(|error| DataFusionError::from(error).context(format!("reading {name}")))
        };

        let mut tail = last(TAIL_GUESS).await?;
        let needed = Footer::tail_len(name, &tail).map_err(external)? as u64;
        if needed > tail.len() as u64 && needed <= size {
            tail = last(needed).await?;
        }
        let footer = Footer::from_tail(name, tail, size).map_err(external)?;
        Ok(Self { schema: footer.schema().map_err(external)?, footer })
    }
}

impl FileMetadata for Metadata {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn memory_size(&self) -> usize {
        self.footer.stored_bytes() + self.schema.fields().size()
    }

    fn extra_info(&self) -> HashMap<String, String> {
        HashMap::default()
    }
}
