//! Object stores, and local copies of their files for the code that needs a path.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use datafusion::execution::cache::cache_manager::CacheManagerConfig;
use datafusion::execution::object_store::{
    DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, GetResultPayload, ObjectStore, ObjectStoreExt, RetryConfig};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use url::{Position, Url};

use super::errors::wrap;
use crate::files::{Format, TableFile};

pub(crate) fn environment() -> Result<Arc<RuntimeEnv>> {
    // A statement must see the files that the one before it wrote.
    let caches = CacheManagerConfig::default().with_list_files_cache_limit(0);
    let environment = RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(Stores::default()))
        .with_cache_manager(caches);
    Ok(environment.build_arc()?)
}

/// Makes the store for a bucket or a host when it is first named.
#[derive(Debug, Default)]
struct Stores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, new: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, new)
    }

    fn get_store(&self, url: &Url) -> datafusion::error::Result<Arc<dyn ObjectStore>> {
        self.0.get_store(url).or_else(|_| {
            let store = connect(url).map_err(wrap)?;
            self.0.register_store(url, store.clone());
            Ok(store)
        })
    }
}

fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    // Someone is waiting: give up on a server that is down within seconds.
    let retry = RetryConfig { max_retries: 4, ..RetryConfig::default() };
    let root = &url[..Position::BeforePath];
    match url.scheme() {
        "s3" => {
            // That only lets the user's own endpoint be an http:// one.
            let builder = AmazonS3Builder::from_env().with_allow_http(true);
            Ok(Arc::new(builder.with_url(root).with_retry(retry).build()?))
        }
        "http" | "https" => {
            // One request may have to bring a whole file, however long that takes.
            let options = ClientOptions::new()
                .with_allow_http(url.scheme() == "http")
                .with_timeout_disabled();
            let builder = HttpBuilder::new().with_client_options(options);
            Ok(Arc::new(builder.with_url(root).with_retry(retry).build()?))
        }
        other => Err(anyhow!("{other}:// is not supported; s3://, http:// and https:// are")),
    }
}

/// A store's file as a local one: itself if the store is local, and otherwise a temporary copy.
#[derive(Debug)]
pub(crate) struct Staged {
    pub(crate) file: TableFile,
    remote: Option<(Arc<dyn ObjectStore>, Path, TempDir)>,
}

impl Staged {
    pub(super) fn local(file: TableFile) -> Self {
        Self { file, remote: None }
    }

    /// A place to write the file. Folders are made as a store makes them, without being asked.
    pub(super) fn new(
        environment: &RuntimeEnv,
        url: &ObjectStoreUrl,
        path: Path,
        format: Format,
    ) -> Result<Self> {
        if *url != ObjectStoreUrl::local_filesystem() {
            let name = format!("{url}{path}");
            return Self::temporary(environment.object_store(url)?, path, format, name);
        }
        let path = LocalFileSystem::new().path_to_filesystem(&path)?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(Self::local(TableFile::with_format(path, format)))
    }

    pub(super) async fn fetch(
        store: &Arc<dyn ObjectStore>,
        path: &Path,
        format: Format,
    ) -> Result<Self> {
        let mut stream = match store.get(path).await?.payload {
            GetResultPayload::Stream(stream) => stream,
            GetResultPayload::File(_, local) => {
                let here = std::env::current_dir().unwrap_or_default();
                let short = local.strip_prefix(here).unwrap_or(&local);
                return Ok(Self::local(TableFile::with_format(short.into(), format)));
            }
        };
        let staged = Self::temporary(store.clone(), path.clone(), format, path.to_string())?;
        let mut copy = tokio::fs::File::create(&staged.file.path).await?;
        while let Some(bytes) = stream.try_next().await? {
            copy.write_all(&bytes).await?;
        }
        copy.flush().await?;
        Ok(staged)
    }

    fn temporary(
        store: Arc<dyn ObjectStore>,
        path: Path,
        format: Format,
        name: String,
    ) -> Result<Self> {
        let folder = TempDir::with_prefix("fletch-")?;
        let file = TableFile { path: folder.path().join("copy"), format, name };
        Ok(Self { file, remote: Some((store, path, folder)) })
    }

    /// Uploads what was written, if the store is remote.
    pub(super) async fn publish(self) -> Result<()> {
        let Some((store, path, _folder)) = self.remote else { return Ok(()) };
        let mut copy = tokio::fs::File::open(&self.file.path).await?;
        let mut upload = BufWriter::new(store, path);
        if let Err(error) = tokio::io::copy(&mut copy, &mut upload).await {
            let _ = upload.abort().await;
            return Err(error).context(self.file.name);
        }
        upload.shutdown().await.context(self.file.name)
    }
}
