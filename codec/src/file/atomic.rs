//! Output that appears whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A file that takes its name only when it is complete.
///
/// Until [`commit`](Self::commit), the bytes go to a hidden file in the same folder, and an older
/// file of that name stays as it is. Dropping it removes the hidden file. A killed process leaves
/// that behind, as `.fletch-*.tmp`.
#[derive(Debug)]
#[must_use = "the file is removed unless `commit` is called"]
pub struct AtomicFile {
    file: BufWriter<NamedTempFile>,
    /// As it was given, for errors.
    path: PathBuf,
    /// The working directory may change before the commit.
    absolute: PathBuf,
}

fn named(error: io::Error, path: &Path) -> Error {
    Error::from(error).in_file(&path.display().to_string())
}

impl AtomicFile {
    /// Starts a file that will be called `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let create = || {
            let absolute = std::path::absolute(path)?;
            let folder =
                absolute.parent().filter(|_| !path.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
            // Created like any other file, not with a temporary one's private permissions.
            let open = |path: &Path| std::fs::File::create_new(path);
            let file =
                tempfile::Builder::new().prefix(".fletch-").suffix(".tmp").make_in(folder, open)?;
            if let Ok(older) = path.metadata() {
                file.as_file().set_permissions(older.permissions())?;
            }
            Ok(Self { file: BufWriter::with_capacity(64 << 10, file), path: path.into(), absolute })
        };
        create().map_err(|error| named(error, path))
    }

    /// Waits until the bytes are on disk, and then gives the file its name, in place of any other.
    pub fn commit(self) -> Result<()> {
        let commit = || {
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(&self.absolute)?;
            Ok(())
        };
        commit().map_err(|error| named(error, &self.path))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
