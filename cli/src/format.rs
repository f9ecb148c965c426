//! The file formats that the program reads and writes.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::builder::{PathBufValueParser, TypedValueParser};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Fletch,
    Parquet,
    ArrowFile,
    ArrowStream,
}

/// A path, and the format that its extension names.
#[derive(Clone)]
pub(crate) struct TableFile {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

impl TableFile {
    pub(crate) fn parser() -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().try_map(|path| {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            let format = match extension.to_str() {
                Some("fletch") => Format::Fletch,
                Some("parquet") => Format::Parquet,
                Some("arrow") => Format::ArrowFile,
                Some("arrows") => Format::ArrowStream,
                _ => return Err("the extension must be .fletch, .parquet, .arrow or .arrows"),
            };
            Ok(Self { path, format })
        })
    }

    /// Runs one step of reading or writing this file, so that any failure names it.
    ///
    /// Fletch's errors do that themselves. The Parquet and Arrow libraries' do not, and they panic
    /// on some damaged files and unsupported types.
    pub(crate) fn attempt<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.format == Format::Fletch {
            return step();
        }
        CATCHING.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(step));
        CATCHING.set(false);
        let result = outcome.unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let cause = text.or(payload.downcast_ref::<&str>().copied());
            Err(anyhow!("damaged or unsupported data: {}", cause.unwrap_or("no cause given")))
        });
        result.map_err(|error| match error.downcast_ref::<fletch_codec::Error>() {
            Some(named) if named.file().is_some() => error,
            _ => error.context(self.path.display().to_string()),
        })
    }
}

/// Keeps the panics that [`TableFile::attempt`] turns into errors off the terminal.
pub(crate) fn hide_caught_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !CATCHING.get() {
            report(info);
        }
    }));
}
