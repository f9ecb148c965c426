//! An object store whose reads can be delayed, counted or spoilt.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::*;

/// Wraps `inner`, so that `hook` gets the reply to each read and gives the one to use.
///
/// The hook's first argument tells whether the read asked only for the object's metadata. Like S3's
/// client, the store keeps the default way of joining ranges.
pub fn intercept_reads<F>(
    inner: impl ObjectStore,
    hook: impl Fn(bool, GetResult) -> F + Send + Sync + 'static,
) -> Arc<dyn ObjectStore>
where
    F: Future<Output = Result<GetResult>> + Send,
{
    Arc::new(Intercepted { inner: Box::new(inner), hook })
}

struct Intercepted<H> {
    inner: Box<dyn ObjectStore>,
    hook: H,
}

#[async_trait]
impl<H, F> ObjectStore for Intercepted<H>
where
    H: Fn(bool, GetResult) -> F + Send + Sync + 'static,
    F: Future<Output = Result<GetResult>> + Send,
{
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let is_head = options.head;
        let reply = self.inner.get_opts(path, options).await?;
        (self.hook)(is_head, reply).await
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.inner.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

impl<H> fmt::Debug for Intercepted<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Intercepted").field(&self.inner).finish()
    }
}

impl<H> fmt::Display for Intercepted<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
