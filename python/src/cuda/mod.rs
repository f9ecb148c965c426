//! Data on a GPU.
//!
//! Each device has one stream. A call that decodes waits for it, since damage and bad indices must
//! be raised by that call. Calls run in the pool, so the caller's current device stays as it is.

mod array;
mod column;
mod dlpack;
mod tensor;

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use fletch_kernels::cudarc::driver::CudaModule;
use fletch_kernels::{Error, Gpu};
use pyo3::prelude::*;

use crate::error::lock;
use crate::threads::in_pool;
pub(crate) use array::{DeviceArray, DeviceBatches};
pub(crate) use column::DeviceColumn;

/// Retired memory is reclaimed once there is this much, so that small tensors seldom cost a wait.
const MAX_RETIRED_BYTES: usize = 32 << 20;
const MAX_RETIRED_COUNT: usize = 256;

static DEVICES: Mutex<BTreeMap<usize, &Device>> = Mutex::new(BTreeMap::new());

pub(crate) struct Device {
    pub(crate) gpu: Gpu,
    tensor_kernels: OnceLock<Arc<CudaModule>>,
    retired: Mutex<Retired>,
}

#[derive(Default)]
struct Retired {
    owners: Vec<Box<dyn Send>>,
    bytes: usize,
}

impl Device {
    /// A device stays open for as long as the process runs.
    pub(crate) fn get(ordinal: usize) -> Result<&'static Self> {
        let mut devices = lock(&DEVICES);
        if let Some(device) = devices.get(&ordinal) {
            return Ok(device);
        }
        let gpu = Gpu::new(ordinal)?;
        let device = Self { gpu, tensor_kernels: OnceLock::new(), retired: Mutex::default() };
        Ok(devices.entry(ordinal).or_insert(Box::leak(Box::new(device))))
    }

    fn open(py: Python<'_>, ordinal: usize) -> PyResult<&'static Self> {
        in_pool(py, || Self::get(ordinal))
    }

    fn ordinal(&self) -> usize {
        self.gpu.stream().context().ordinal()
    }

    /// Runs `step` without the GIL.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&Gpu) -> Result<T> + Send,
    ) -> PyResult<T> {
        in_pool(py, || {
            let is_due = {
                let retired = lock(&self.retired);
                retired.bytes >= MAX_RETIRED_BYTES || retired.owners.len() >= MAX_RETIRED_COUNT
            };
            if is_due {
                self.reclaim()?;
            }
            step(&self.gpu)
        })
    }

    /// Takes memory that another library has let go of. Its kernels may still be queued, on streams
    /// that we don't know, so the memory is not reused until the whole device has been waited for.
    fn retire(&self, owner: impl Send + 'static, bytes: usize) {
        let mut retired = lock(&self.retired);
        retired.owners.push(Box::new(owner));
        retired.bytes += bytes;
    }

    fn reclaim(&self) -> Result<()> {
        let _retired = mem::take(&mut *lock(&self.retired));
        self.wait_for_all_streams()
    }

    fn wait_for_all_streams(&self) -> Result<()> {
        Ok(self.gpu.stream().context().synchronize().map_err(Error::from)?)
    }
}

#[pyfunction]
pub(crate) fn release_gpu_memory(py: Python<'_>) -> PyResult<()> {
    in_pool(py, || {
        let devices = lock(&DEVICES).clone();
        devices.values().try_for_each(|device| {
            device.reclaim()?;
            Ok(device.gpu.release_memory()?)
        })
    })
}
