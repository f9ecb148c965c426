//! Scans through an object store that is slow, fails, or cuts its replies short.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::object_store::*;
use fletch_codec::WriteOptions;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use crate::files::to_fletch;
use crate::scan::numbers;
use crate::sql::{answer, register, session};

const QUERY: &str = "SELECT sum(id), count(DISTINCT text) FROM t WHERE id % 7 <> 3";

#[derive(Debug, Clone, Copy)]
enum Fault {
    Delay,
    Fail,
    /// Gives only this share, in percent, of the bytes asked for.
    Cut(usize),
}

/// A store in memory, with a fault in one of its reads.
#[derive(Debug)]
struct Faulty {
    inner: InMemory,
    fault: Option<(usize, Fault)>,
    reads: AtomicUsize,
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        if options.head {
            return self.inner.get_opts(location, options).await;
        }
        let number = self.reads.fetch_add(1, SeqCst);
        let mut reply = self.inner.get_opts(location, options.clone()).await?;
        match self.fault.filter(|&(at, _)| at == number).map(|(_, fault)| fault) {
            Some(Fault::Delay) => tokio::time::sleep(Duration::from_millis(30)).await,
            Some(Fault::Fail) => {
                return Err(Error::Generic { store: "faulty", source: "reset".into() });
            }
            Some(Fault::Cut(percent)) => {
                let bytes = self.inner.get_opts(location, options).await?.bytes().await?;
                let cut = bytes.slice(..bytes.len() * percent / 100);
                reply.payload = GetResultPayload::Stream(stream::iter([Ok(cut)]).boxed());
            }
            None => {}
        }
        Ok(reply)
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

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

/// The answer to [`QUERY`] in a new session, and the reads made to open the table and in all.
async fn run(file: &[u8], fault: Option<(usize, Fault)>) -> (Result<String, String>, [usize; 2]) {
    let store = Arc::new(Faulty { inner: InMemory::new(), fault, reads: AtomicUsize::new(0) });
    store.put(&Path::from("data/t.fletch"), file.to_vec().into()).await.unwrap();
    let ctx = session();
    ctx.register_object_store(
        ObjectStoreUrl::parse("faulty://bucket").unwrap().as_ref(),
        store.clone(),
    );
    let opened = register(&ctx, "faulty://bucket/data/".as_ref(), true).await;
    let reads_to_open = store.reads.load(SeqCst);
    let outcome = async { opened.map(|()| answer(&ctx, QUERY))?.await }.await;
    (outcome.map_err(|error| error.to_string()), [reads_to_open, store.reads.load(SeqCst)])
}

#[tokio::test]
async fn a_fault_in_any_read_gives_the_answer_or_an_error_that_names_the_file() {
    let file = to_fletch(&numbers(), WriteOptions::default().with_row_group_rows(2048), usize::MAX)
        .unwrap();
    let memory = session();
    memory.register_batch("t", numbers()).unwrap();
    let expected = Ok(answer(&memory, QUERY).await.unwrap());

    let (found, [reads_to_open, reads]) = run(&file, None).await;
    assert_eq!(found, expected);
    assert_eq!(reads_to_open, 1);
    assert!((2..=7).contains(&reads), "{reads} reads for a footer and 6 row groups");

    for read in 0..reads {
        assert_eq!(run(&file, Some((read, Fault::Delay))).await.0, expected);
        for fault in [Fault::Fail, Fault::Cut(0), Fault::Cut(3), Fault::Cut(99)] {
            let error = run(&file, Some((read, fault))).await.0.unwrap_err();
            assert!(error.contains("t.fletch"), "{fault:?} in read {read}: {error}");
        }
    }
}
