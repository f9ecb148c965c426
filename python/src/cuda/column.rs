//! Compressed columns on a GPU.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use fletch_codec::CompressedColumn;
use fletch_kernels::{self as kernels, ColumnView, Error, Gpu};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;

use super::{Device, DeviceArray};
use crate::capsules::Exported;
use crate::column::Column;
use crate::file::File;

#[pyclass(frozen, module = "fletch._fletch")]
pub(crate) struct DeviceColumn {
    device: &'static Device,
    column: kernels::DeviceColumn,
    is_viewed: AtomicBool,
}

impl DeviceColumn {
    fn make(
        py: Python<'_>,
        device: &'static Device,
        make: impl FnOnce(&Gpu) -> Result<kernels::DeviceColumn> + Send,
    ) -> PyResult<Self> {
        Ok(Self { device, column: device.run(py, make)?, is_viewed: false.into() })
    }

    fn rows(&self, array: kernels::DeviceArray) -> DeviceArray {
        DeviceArray { device: self.device, field: self.column.field().clone(), array }
    }
}

impl Drop for DeviceColumn {
    fn drop(&mut self) {
        if *self.is_viewed.get_mut() {
            self.device.retire(self.column.clone(), self.column.stored_bytes());
        }
    }
}

#[pymethods]
impl DeviceColumn {
    #[staticmethod]
    fn upload(py: Python<'_>, column: &Column, device: usize) -> PyResult<Self> {
        Self::make(py, Device::open(py, device)?, |gpu| Ok(gpu.load(&column.0)?))
    }

    #[staticmethod]
    fn load(py: Python<'_>, file: &File, column: usize, device: usize) -> PyResult<Self> {
        Self::make(py, Device::open(py, device)?, |gpu| {
            let (file, columns) = file.on(gpu, &[column])?;
            Ok(file.load(&columns)?.remove(0))
        })
    }

    /// `metadata` is added to the field's.
    #[staticmethod]
    fn encode(
        py: Python<'_>,
        array: &DeviceArray,
        metadata: HashMap<String, String>,
        encoding: Option<&str>,
        error_bound: Option<&str>,
    ) -> PyResult<Self> {
        Self::make(py, array.device, |gpu| {
            let data_type = array.array.data_type();
            if encoding.is_none() && error_bound.is_none() && !data_type.is_primitive() {
                let cause = format!("the GPU cannot encode {data_type}; encode its to_pyarrow()");
                return Err(PyTypeError::new_err(cause).into());
            }
            let encoding = encoding.map(str::parse).transpose()?;
            let bound = error_bound.map(str::parse).transpose()?;
            let mut field = (*array.field).clone();
            field.metadata_mut().extend(metadata);
            Ok(gpu.compress(&field, &array.array, encoding, bound)?)
        })
    }

    fn download(&self, py: Python<'_>) -> PyResult<Column> {
        self.device.run(py, |gpu| {
            let bytes =
                self.column.as_bytes().context("a column of a file has no bytes of its own")?;
            Ok(Column(CompressedColumn::from_bytes(gpu.download_bytes(bytes)?.into())?))
        })
    }

    fn field(&self) -> Exported {
        Exported::field(self.column.field())
    }

    fn device(&self) -> usize {
        self.device.ordinal()
    }

    fn __len__(&self) -> usize {
        self.column.len()
    }

    fn nbytes(&self) -> usize {
        self.column.stored_bytes()
    }

    fn decode(&self, py: Python<'_>) -> PyResult<DeviceArray> {
        self.device.run(py, |gpu| {
            let array = gpu.decode(&self.column)?;
            gpu.check(&array)?;
            Ok(self.rows(array))
        })
    }

    /// Row `i` stands for the `span` values from `i * span`.
    fn take(
        &self,
        py: Python<'_>,
        rows: &DeviceArray,
        span: NonZeroUsize,
    ) -> PyResult<DeviceArray> {
        self.device.run(py, |gpu| {
            let array = gpu.take_spans(&self.column, &rows.array, span);
            match array.and_then(|array| gpu.check(&array).map(|()| array)) {
                // Python has checked the other arguments.
                Err(Error::InvalidArgument(cause)) => Err(PyIndexError::new_err(cause).into()),
                array => Ok(self.rows(array?)),
            }
        })
    }

    /// The bytes of a kernel's argument, which any stream may use at once.
    fn view(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.is_viewed.store(true, Relaxed);
        self.device.run(py, |gpu| {
            let view: ColumnView = gpu.view(&self.column)?;
            gpu.synchronize()?;
            Ok(bytemuck::bytes_of(&view).to_vec())
        })
    }

    fn check_views(&self, py: Python<'_>) -> PyResult<()> {
        self.device.run(py, |gpu| {
            self.device.wait_for_all_streams()?;
            Ok(gpu.check_views(&self.column)?)
        })
    }
}
