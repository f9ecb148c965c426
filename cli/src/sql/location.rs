//! What a user's path names: a file, a folder or a glob, on some store.

use std::io;
use std::path::Path as LocalPath;

use anyhow::{Context, Result, anyhow, ensure};
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::{Position, Url};

use crate::files::{Format, is_hidden};

const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Debug)]
pub(super) struct Location {
    pub(super) store: ObjectStoreUrl,
    /// The file or the folder. For a glob, the folder above its first wildcard.
    pub(super) path: Path,
    pub(super) kind: Kind,
}

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    File(Format),
    Folder,
    Glob(Pattern),
}

impl Location {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return Self::local(LocalPath::new(text));
        };
        if scheme == "file" {
            let path =
                Url::parse(text)?.to_file_path().map_err(|()| anyhow!("not a local path"))?;
            return Self::local(&path);
        }
        if scheme.starts_with("http") {
            let url = Url::parse(text)?;
            ensure!(url.query().is_none(), "a URL cannot have a query; download the file first");
            let (store, path) = (&url[..Position::BeforePath], Path::from_url_path(url.path())?);
            let format = Format::of(path.as_ref()).ok_or_else(no_format)?;
            return Ok(Self {
                store: ObjectStoreUrl::parse(store)?,
                path,
                kind: Kind::File(format),
            });
        }
        // As for the AWS tools, a key is not percent-encoded.
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (path, kind) = match (key.find(WILDCARDS), Format::of(key)) {
            (Some(wildcard), _) => {
                let (folder, glob) =
                    key.split_at(key[..wildcard].rfind('/').map_or(0, |at| at + 1));
                (folder, glob_kind(glob)?)
            }
            (None, Some(format)) if !key.ends_with('/') => (key, Kind::File(format)),
            _ => (key, Kind::Folder),
        };
        let store = ObjectStoreUrl::parse(format!("{scheme}://{bucket}"))?;
        Ok(Self { store, path: Path::parse(path)?, kind })
    }

    /// A name that exists is never a glob, whatever characters it has.
    fn local(given: &LocalPath) -> Result<Self> {
        let absolute = std::path::absolute(given)?;
        let existing = absolute.ancestors().find(|path| path.exists()).context("no such folder")?;
        let rest = absolute.strip_prefix(existing)?.to_string_lossy();
        let mut path = existing.canonicalize()?;
        let kind = if rest.contains(WILDCARDS) {
            glob_kind(&rest)?
        } else if absolute.is_dir() {
            Kind::Folder
        } else {
            path.extend(LocalPath::new(&*rest));
            Kind::File(file_format(&absolute)?)
        };
        let path = Path::from_absolute_path(path)?;
        Ok(Self { store: ObjectStoreUrl::local_filesystem(), path, kind })
    }

    /// The files that are there now, with their formats, in order of name.
    pub(super) async fn list(&self, store: &dyn ObjectStore) -> Result<Vec<(ObjectMeta, Format)>> {
        if let Kind::File(format) = self.kind {
            match store.head(&self.path).await {
                Ok(file) => return Ok(vec![(file, format)]),
                // Spark and others give a folder the extension of its files.
                Err(object_store::Error::NotFound { .. })
                    if self.store.as_str().starts_with("s3") => {}
                Err(object_store::Error::NotFound { .. }) => return Err(not_found("file")),
                Err(error) => return Err(error.into()),
            }
        }
        let files: Vec<_> = store.list(Some(&self.path)).try_collect().await?;
        let files = files.into_iter().filter(|file| self.includes(self.below(file)));
        let with_format =
            |file: ObjectMeta| Format::of(self.below(&file)).map(|found| (file, found));
        let mut files: Vec<_> = files.filter_map(with_format).collect();
        files.sort_unstable_by(|(a, _), (b, _)| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The part of a listed file's path that lies below this one.
    pub(super) fn below<'a>(&self, file: &'a ObjectMeta) -> &'a str {
        let rest = file.location.as_ref().strip_prefix(self.path.as_ref());
        rest.unwrap_or_default().trim_start_matches('/')
    }

    /// A glob that matches a folder includes what is in it.
    fn includes(&self, below: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut ends = below.match_indices('/').map(|(end, _)| end).chain([below.len()]);
        !below.split('/').any(is_hidden)
            && match &self.kind {
                Kind::Glob(glob) => ends.any(|end| glob.matches_with(&below[..end], options)),
                _ => true,
            }
    }
}

fn glob_kind(pattern: &str) -> Result<Kind> {
    Ok(Kind::Glob(Pattern::new(pattern.trim_end_matches('/'))?))
}

fn file_format(path: &LocalPath) -> Result<Format> {
    Format::of(path).ok_or_else(|| match path.exists() {
        true => no_format(),
        false => not_found("file or folder"),
    })
}

fn not_found(what: &str) -> anyhow::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("there is no such {what}")).into()
}

fn no_format() -> anyhow::Error {
    anyhow!("the extension must be {}", Format::EXTENSIONS)
}
