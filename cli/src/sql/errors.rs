//! Carries errors into DataFusion and out of it, without the names of its wrappers.

use std::io;

use anyhow::{Chain, Error, anyhow};
use datafusion::error::DataFusionError;

use crate::failure::{PANICKED, describe};

pub(super) fn wrap(error: Error) -> DataFusionError {
    DataFusionError::External(describe(&error).into())
}

/// A failure of storage keeps its kind.
pub(crate) fn unwrap(error: DataFusionError) -> Error {
    let text = message(&error);
    // Before this stands a request to report the user's mistake as a bug in DataFusion.
    let start = text.find("No function matches the given name").unwrap_or(0);
    let text = text[start..].to_owned();
    match Chain::new(&error).find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => Error::new(io::Error::new(cause.kind(), text.clone())).context(text),
        None => anyhow!(text),
    }
}

/// DataFusion's Parquet scan does not say which file is damaged, so the tables are named.
pub(super) fn in_parquet(error: DataFusionError, paths: &[String]) -> Error {
    let error = unwrap(error);
    let text = error.to_string();
    // Statistics whose minimum is above their maximum give an internal error.
    let is_unnamed = ["Parquet error", "Arrow error: Parquet", "Internal error", PANICKED]
        .iter()
        .any(|by| text.starts_with(by));
    if is_unnamed && !paths.is_empty() { error.context(paths.join(" or ")) } else { error }
}

fn message(error: &DataFusionError) -> String {
    use DataFusionError::*;
    match error {
        Context(context, cause) if context == "Join Error" => {
            let text = message(cause);
            let panic = text.split_once(" panicked with message ");
            panic.map(|(_, cause)| format!("{PANICKED}: {cause}")).unwrap_or(text)
        }
        Context(context, cause) => format!("{context}: {}", message(cause)),
        Diagnostic(_, cause) => message(cause),
        Shared(cause) => message(cause),
        Collection(causes) if !causes.is_empty() => message(&causes[0]),
        SQL(cause, _) => cause.to_string(),
        Configuration(_) | External(_) | Plan(_) | Execution(_) | SchemaError(..) => {
            error.message().into_owned()
        }
        _ => error.strip_backtrace(),
    }
}
