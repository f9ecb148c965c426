//! Between the Parquet library's errors and Fletch's.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::errors::ParquetError;

use crate::{Error, Result};

impl From<Error> for ParquetError {
    fn from(error: Error) -> Self {
        ParquetError::External(Box::new(error))
    }
}

/// Gives back the [`Error`] that a [`ParquetWriter`](super::ParquetWriter) has wrapped.
impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        unwrap(error, Error::invalid)
    }
}

/// For errors in reading, where the file is at fault and not the caller.
pub(super) fn damaged(error: impl Into<ParquetError>) -> Error {
    unwrap(error.into(), Error::corrupt)
}

fn unwrap(error: ParquetError, otherwise: fn(String) -> Error) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<Error>() {
            Ok(error) => *error,
            Err(cause) => match cause.downcast::<io::Error>() {
                Ok(error) => Error::from(*error),
                Err(cause) => otherwise(cause.to_string()),
            },
        },
        ParquetError::NYI(cause) => Error::unsupported(cause),
        ParquetError::General(cause) | ParquetError::ArrowError(cause) => otherwise(cause),
        other => otherwise(other.to_string()),
    }
}

/// The Parquet library panics on some damaged files. Whatever `read` borrows must not be used after
/// an error.
pub(super) fn without_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied());
        Err(Error::corrupt(cause.unwrap_or("the Parquet library cannot read it")))
    })
}
