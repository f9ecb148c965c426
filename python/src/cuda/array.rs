//! Decoded arrays on a GPU, and the Arrow C Device interface.

use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use arrow::array::new_empty_array;
use arrow::compute::concat;
use arrow::datatypes::{Field, FieldRef};
use fletch_kernels::{self as kernels, ArrowDeviceArray, ReadOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rayon::prelude::*;

use super::dlpack::{self, Handing, Layout};
use super::{Device, tensor};
use crate::capsules::{
    Capsule, Exported, as_field, contents, field_in, import_batch, import_schema, schema_capsule,
};
use crate::error::{attempt, lock};
use crate::file::{File, row_groups};

const DEVICE_ARRAY: &CStr = c"arrow_device_array";

/// Its kernels have been checked for damage.
#[pyclass(frozen, module = "fletch._fletch")]
pub(crate) struct DeviceArray {
    pub(super) device: &'static Device,
    pub(super) field: FieldRef,
    pub(super) array: kernels::DeviceArray,
}

impl DeviceArray {
    fn unnamed(device: &'static Device, array: kernels::DeviceArray) -> Self {
        Self { device, field: Field::new("", array.data_type().clone(), true).into(), array }
    }
}

/// An array that another library has through Arrow's interface.
struct Loan {
    device: &'static Device,
    array: kernels::DeviceArray,
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.device.retire(self.array.clone(), buffer_bytes(&self.array));
    }
}

fn buffer_bytes(array: &kernels::DeviceArray) -> usize {
    let own = array.buffers().iter().chain(array.validity()).map(|buffer| buffer.len());
    own.chain(array.children().iter().map(buffer_bytes)).sum()
}

#[pymethods]
impl DeviceArray {
    /// Decodes rows of packed columns.
    #[staticmethod]
    fn read(
        py: Python<'_>,
        file: &File,
        columns: Vec<usize>,
        start: u64,
        stop: u64,
        device: usize,
    ) -> PyResult<Vec<Self>> {
        let device = Device::open(py, device)?;
        device.run(py, |gpu| {
            let (on_gpu, columns) = file.on(gpu, &columns)?;
            let starts = file.chunks().context("no chunks")?.footer().first_rows();
            let groups = row_groups(starts, &(start..stop));
            let offset = (start - starts[groups.start]) as usize;
            let len = (stop - start) as usize;
            // In parallel, since each may have a kernel to compile.
            let decode = |column: kernels::DeviceColumn| {
                let array = gpu.decode(&column)?.slice(offset, len);
                gpu.check(&array)?;
                Ok(Self { device, field: column.field().clone(), array })
            };
            on_gpu.load_row_groups(&columns, groups)?.into_par_iter().map(decode).collect()
        })
    }

    /// Copies each column of a table as one array.
    #[staticmethod]
    fn upload_table(
        py: Python<'_>,
        schema: &Bound<'_, PyAny>,
        batches: Vec<Bound<'_, PyAny>>,
        device: usize,
    ) -> PyResult<Vec<Self>> {
        let schema = attempt(py, || import_schema(schema))?;
        let batches: Vec<_> = attempt(py, || batches.iter().map(import_batch).collect())?;
        let device = Device::open(py, device)?;
        device.run(py, |gpu| {
            let upload = |(index, field): (usize, &FieldRef)| {
                let pieces: Vec<_> =
                    batches.iter().map(|batch| batch.column(index).as_ref()).collect();
                let array = match pieces.is_empty() {
                    true => new_empty_array(field.data_type()),
                    false => {
                        concat(&pieces).with_context(|| format!("column {:?}", field.name()))?
                    }
                };
                Ok(Self { device, field: field.clone(), array: gpu.upload(&array)? })
            };
            schema.fields().par_iter().enumerate().map(upload).collect()
        })
    }

    /// A batch, as the struct that Arrow's interface passes.
    #[staticmethod]
    fn from_columns(
        py: Python<'_>,
        schema: &Bound<'_, PyAny>,
        columns: Vec<Py<Self>>,
        rows: usize,
        device: usize,
    ) -> PyResult<Self> {
        attempt(py, || {
            let schema = import_schema(schema)?;
            let device = Device::open(py, device)?;
            let columns = columns.iter().map(|column| column.get().array.clone()).collect();
            let array = kernels::DeviceArray::from_columns(schema.fields().clone(), columns, rows)?;
            Ok(Self { device, field: as_field(&schema), array })
        })
    }

    #[staticmethod]
    fn from_arrow(py: Python<'_>, schema: Capsule<'_>, array: Capsule<'_>) -> PyResult<Self> {
        let field = attempt(py, || field_in(&schema))?;
        // SAFETY: a capsule of this name holds such a struct, and the interface lets us move it out.
        let array = unsafe { ArrowDeviceArray::from_raw(contents(&array, DEVICE_ARRAY)?.as_ptr()) };
        let elsewhere = || PyTypeError::new_err("the array is not in the memory of a CUDA device");
        let device = Device::open(py, array.cuda_device().ok_or_else(elsewhere)?)?;
        // SAFETY: the interface promises that the array is of the type beside it.
        let array = device.run(py, |gpu| Ok(unsafe { gpu.import(array, field.data_type()) }?))?;
        Ok(Self { device, field, array })
    }

    fn to_arrow<'py>(&self, py: Python<'py>) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        let loan = Arc::new(Loan { device: self.device, array: self.array.clone() });
        let array = self.device.run(py, |gpu| Ok(gpu.export_holding(&self.array, loan)?))?;
        Ok((schema_capsule(py, &self.field)?, PyCapsule::new_with_value(py, array, DEVICE_ARRAY)?))
    }

    /// The stream for which a producer must make its tensor ready.
    #[staticmethod]
    fn stream(py: Python<'_>, device: usize) -> PyResult<usize> {
        Ok(Device::open(py, device)?.gpu.stream().cu_stream() as usize)
    }

    /// A tensor's values, row after row.
    #[staticmethod]
    fn from_dlpack(
        py: Python<'_>,
        capsule: Capsule<'_>,
        device: usize,
    ) -> PyResult<(Self, Layout)> {
        let device = Device::open(py, device)?;
        let tensor = dlpack::Imported::take(&capsule)?;
        let (array, layout) = device.run(py, |_| tensor.into_values(device))?;
        Ok((Self::unnamed(device, array), layout))
    }

    /// The array must be the values of such a tensor. `handing` is "shared", "copy", "host", or "made" if
    /// the array is itself a copy.
    fn to_dlpack<'py>(
        &self,
        py: Python<'py>,
        layout: Layout,
        stream: Option<usize>,
        versioned: bool,
        handing: &str,
    ) -> PyResult<Capsule<'py>> {
        let handing = match handing {
            "copy" => Handing::Copy,
            "host" => Handing::Host,
            "made" => Handing::Made,
            _ => Handing::Shared,
        };
        let lent = self
            .device
            .run(py, |_| dlpack::Lent::new(self.device, &self.array, layout, stream, handing))?;
        lent.into_capsule(py, versioned)
    }

    fn field(&self) -> Exported {
        Exported::field(&self.field)
    }

    fn device(&self) -> usize {
        self.device.ordinal()
    }

    fn __len__(&self) -> usize {
        self.array.len()
    }

    fn slice(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Self> {
        let array = attempt(py, || Ok(self.array.slice(start, stop - start)))?;
        Ok(Self { device: self.device, field: self.field.clone(), array })
    }

    fn download(&self, py: Python<'_>) -> PyResult<Exported> {
        self.device.run(py, |gpu| Ok(Exported::array(&self.field, gpu.download(&self.array)?)))
    }

    /// Of the rows, and then of the items at each level of fixed-size lists.
    fn null_counts(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.device.run(py, |gpu| tensor::null_counts(gpu, &self.array))
    }

    fn is_valid(&self, py: Python<'_>) -> PyResult<Self> {
        let array = self.device.run(py, |_| self.device.is_valid(&self.array))?;
        Ok(Self::unnamed(self.device, array))
    }

    /// See [`Device::values`].
    fn values(&self, py: Python<'_>, fill: Option<u64>, unscaled: bool) -> PyResult<Self> {
        let array = self.device.run(py, |_| self.device.values(&self.array, fill, unscaled))?;
        Ok(Self::unnamed(self.device, array))
    }
}

/// The packed columns of a file, as many row groups at a time as suit the GPU.
#[pyclass(frozen, module = "fletch._fletch")]
pub(crate) struct DeviceBatches {
    device: &'static Device,
    batches: Mutex<kernels::DeviceBatches>,
}

#[pymethods]
impl DeviceBatches {
    #[new]
    fn new(py: Python<'_>, file: &File, columns: Vec<usize>, device: usize) -> PyResult<Self> {
        let device = Device::open(py, device)?;
        device.run(py, |gpu| {
            let (file, columns) = file.on(gpu, &columns)?;
            let batches = file.batches(ReadOptions::default().with_columns(columns))?;
            Ok(Self { device, batches: Mutex::new(batches) })
        })
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Vec<DeviceArray>>> {
        self.device.run(py, |gpu| {
            let Some(batch) = lock(&self.batches).next().transpose()? else { return Ok(None) };
            let columns = batch.schema().fields().iter().zip(batch.columns());
            let checked = columns.map(|(field, array)| {
                gpu.check(array)?;
                Ok(DeviceArray { device: self.device, field: field.clone(), array: array.clone() })
            });
            checked.collect::<Result<_>>().map(Some)
        })
    }
}
