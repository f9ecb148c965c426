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
//! | Compress an array on the device | [`Gpu::compress`], or [`Gpu::encode`] and [`Gpu::open`] |
//! | Exchange arrays with other libraries | [`Gpu::export`], [`Gpu::import`] |
//!
//! ```no_run
//! use arrow_array::Int64Array;
//! use arrow_schema::{DataType, Field};
//! use fletch_kernels::Gpu;
//!
//! let gpu = Gpu::new(0)?;
//! let array = gpu.upload(&Int64Array::from_iter_values(0..1_000_000))?;
//! let column = gpu.compress(&Field::new("id", DataType::Int64, false), &array, None, None)?;
//!
//! let indices = gpu.upload(&Int64Array::from(vec![7, 999_999]))?;
//! let rows = gpu.download(&gpu.take(&column, &indices)?)?;
//! assert_eq!(*rows, Int64Array::from(vec![7, 999_999]));
//! # Ok::<(), fletch_kernels::Error>(())
//! ```

mod codec;
mod device;
mod error;
mod file;
#[doc(hidden)]
pub mod query;
#[doc(hidden)]
pub mod relational;

pub use codec::column::DeviceColumn;
pub use codec::encode::{Scheme, max_encoded_bytes};
pub use codec::view::ColumnView;
pub use cudarc;
pub use device::array::{DeviceArray, DeviceBatch};
pub use device::ffi::ArrowDeviceArray;
pub use device::gpu::Gpu;
pub use device::memory::DeviceBuffer;
pub use device::module::{HEADERS, kernel_sources, pipeline_sources};
pub use device::nvrtc::{compile, search_for_nvrtc_in};
pub use error::{Error, Result};
pub use file::{DeviceBatches, DeviceFile, ReadOptions};
