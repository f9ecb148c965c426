//! The GPU back end of Fletch: decodes, encodes and reads compressed Arrow columns in device memory.
//!
//! Building needs no CUDA. Running needs an NVIDIA driver and NVRTC, which compiles each kernel on
//! first use.
//!
//! | To | Use |
//! | --- | --- |
//! | Get compressed data to the device | [`Gpu::load`], [`DeviceFile`] |
//! | Decode it, or some rows of it | [`Gpu::decode`], [`Gpu::take`] |
//! | Read it in your own kernel | [`Gpu::view`], [`Gpu::load_source`] |
//! | Compress an array on the device | [`Gpu::encode`], [`Gpu::open`] |
//! | Exchange arrays with other libraries | [`Gpu::export`], [`Gpu::import`] |
//!
//! ```no_run
//! use arrow_array::Int64Array;
//! use fletch_codec::Encoding;
//! use fletch_kernels::Gpu;
//!
//! let gpu = Gpu::new(0)?;
//! let array = gpu.upload(&Int64Array::from_iter_values(0..1_000_000))?;
//! let column = gpu.open(gpu.encode(&array, Encoding::DeltaAafl)?)?;
//!
//! let indices = gpu.upload(&Int64Array::from(vec![7, 999_999]))?;
//! let rows = gpu.download(&gpu.take(&column, &indices)?)?;
//! assert_eq!(*rows, Int64Array::from(vec![7, 999_999]));
//! # Ok::<(), fletch_kernels::Error>(())
//! ```

mod array;
mod column;
mod decode;
mod descriptor;
mod encode;
mod error;
mod ffi;
mod file;
mod gpu;
mod inflate;
mod kernel;
mod memory;
mod module;
mod nvrtc;
mod pinned;
mod plan;
#[doc(hidden)]
pub mod query;
mod status;
mod take;
mod view;

pub use array::{DeviceArray, DeviceBatch};
pub use column::DeviceColumn;
pub use cudarc;
pub use encode::{Scheme, max_encoded_bytes};
pub use error::{Error, Result};
pub use ffi::ArrowDeviceArray;
pub use file::{DeviceBatches, DeviceFile, ReadOptions};
pub use gpu::Gpu;
pub use memory::DeviceBuffer;
pub use module::{HEADERS, kernel_sources, pipeline_sources};
pub use nvrtc::{compile, search_for_nvrtc_in};
pub use view::ColumnView;
