//! Gives a worker the settings that the coordinator's session has changed, such as its time zone.

use std::sync::LazyLock;

use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::error::{DataFusionError, Result};
use tonic::codegen::http::{HeaderMap, HeaderValue};
use url::form_urlencoded;

use crate::gpu::Settings;

const HEADER: &str = "fletch-options";

/// The others concern only parsing, planning and printing.
const FOR_WORKERS: [&str; 2] = ["datafusion.execution.", "datafusion.optimizer."];

pub(super) fn write(options: &ConfigOptions, headers: &mut HeaderMap) -> Result<()> {
    static DEFAULTS: LazyLock<Vec<ConfigEntry>> = LazyLock::new(|| ConfigOptions::new().entries());
    let changed = options.entries().into_iter().filter(|entry| {
        FOR_WORKERS.iter().any(|prefix| entry.key.starts_with(prefix)) && !DEFAULTS.contains(entry)
    });
    let ours = options.extensions.get::<Settings>().into_iter().flat_map(Settings::entries);
    let ours = ours
        .map(|entry| ConfigEntry { key: format!("{}.{}", Settings::PREFIX, entry.key), ..entry });
    let pairs = changed.chain(ours).filter_map(|entry| Some((entry.key, entry.value?)));
    let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let text = HeaderValue::try_from(text).map_err(|error| DataFusionError::External(error.into()));
    headers.insert(HEADER, text?);
    Ok(())
}

pub(super) fn read(headers: &HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    options.extensions.insert(Settings::default());
    let text = headers.get(HEADER).map_or(&[][..], HeaderValue::as_bytes);
    form_urlencoded::parse(text).try_for_each(|(key, value)| options.set(&key, &value))
}
