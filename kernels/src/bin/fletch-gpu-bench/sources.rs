//! The kernels, for compilers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use arrow_schema::DataType;
use fletch_kernels::{HEADERS, kernel_sources, pipeline_sources};
use rayon::prelude::*;

use crate::field::pipelines;

/// LC has too many pipelines to list, so these are the ones that compilers are compared on.
fn all() -> Vec<(String, String)> {
    let example = ("example_sum".into(), include_str!("../../../examples/sum.cu").into());
    let pipelines = pipelines().flat_map(|stages| pipeline_sources(stages, &DataType::Float32));
    kernel_sources().into_iter().chain(pipelines).chain([example]).collect()
}

/// Writes `NAME.module.cu` for each kernel, and what they include under `include/`.
pub(crate) fn write(folder: &Path) -> Result<()> {
    let headers = HEADERS.iter().map(|&(name, text)| (format!("include/{name}"), text.into()));
    for (name, text) in
        all().into_iter().map(|(name, text)| (name + ".module.cu", text)).chain(headers)
    {
        let path = folder.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| path.display().to_string())?;
    }
    Ok(())
}

pub(crate) fn compile(architecture: &str) -> Result<()> {
    let sources = all();
    sources.par_iter().with_max_len(1).try_for_each(|(name, text)| {
        fletch_kernels::compile(text, architecture).map(drop).with_context(|| name.clone())
    })?;
    println!("NVRTC compiled {} modules for {architecture}", sources.len());
    Ok(())
}
