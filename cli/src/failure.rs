//! Turns failures into messages and exit codes.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Error, Result, anyhow};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Prints the error, and returns the exit code.
pub(crate) fn report(error: &Error) -> u8 {
    // Help and the version come this way too.
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return if usage.use_stderr() { 2 } else { 0 };
    }
    if is_closed_pipe(error) {
        return 0;
    }
    let _ = writeln!(io::stderr(), "error: {}", describe(error));
    1
}

/// Whether a reader such as `head` has all that it wanted. A file's errors come with its name.
pub(crate) fn is_closed_pipe(error: &Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Wrong usage that the argument parser cannot see.
pub(crate) fn usage(message: impl Display) -> Error {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{message}\n")).into()
}

/// Joins the chain of causes. Many errors already quote their source, so repeats are left out.
pub(crate) fn describe(error: &Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Runs a step in the Parquet or Arrow libraries, which panic on some damaged files and
/// unsupported types, and makes an error of that.
pub(crate) fn catch_panic<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_catching = CATCHING.get();
    hide_panics();
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    CATCHING.set(was_catching);
    outcome.unwrap_or_else(|payload| Err(from_panic(payload)))
}

/// What a panic in those libraries is reported as.
pub(crate) const PANICKED: &str = "damaged or unsupported data";

pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(payload.downcast_ref::<&str>().copied());
    anyhow!("{PANICKED}: {}", cause.unwrap_or("no cause given"))
}

/// Keeps this thread's panics off the terminal, since they will reach [`catch_panic`].
pub(crate) fn hide_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                report(info);
            }
        }));
    });
    CATCHING.set(true);
}
