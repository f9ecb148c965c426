//! The files of a folder that hold tables.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::{Format, TableFile};
use crate::error::Result;

/// Hive's rule, which leaves out `_temporary`, `_delta_log` and files half written. A partition is
/// never hidden.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// Every file of a known format in or below `folder`, in order of name, but none below `except`.
/// Files with no known extension have the format `named`, if any.
pub fn files_named_in(
    folder: &Path,
    except: Option<&Path>,
    named: Option<Format>,
) -> Result<Vec<TableFile>> {
    let except = except.and_then(|path| path.canonicalize().ok());
    let is_left_out = |entry: &DirEntry| {
        is_hidden(&entry.file_name().to_string_lossy())
            || (entry.file_type().is_dir() && entry.path().canonicalize().ok() == except)
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_left_out(entry)) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let format = Format::of(entry.path()).or(named);
            files.extend(format.map(|format| TableFile::with_format(entry.into_path(), format)));
        }
    }
    Ok(files)
}
