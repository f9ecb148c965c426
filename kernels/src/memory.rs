//! Device memory, and the order in which streams may touch it.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

use crate::{Error, Gpu, Result};

/// Buffers start at multiples of this, as CUDA's own allocations do.
pub(crate) const ALIGNMENT: usize = 256;

/// None of our locks guards an invariant that a panic could break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn allocation_error(error: DriverError, bytes: usize) -> Error {
    match error.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory { bytes },
        _ => error.into(),
    }
}

/// A pool that keeps freed memory. The device's default pool returns it at every synchronisation,
/// and mapping a gigabyte again takes far longer than decoding it.
#[derive(Debug)]
pub(crate) struct Pool {
    handle: sys::CUmemoryPool,
    context: Arc<CudaContext>,
    /// The device's whole memory. The pool would take all of it before refusing more.
    limit: usize,
}

// SAFETY: the driver's calls on a pool are thread-safe.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    pub(crate) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let limit = context.total_mem()?;
        context.bind_to_thread()?;
        // SAFETY: zeros are valid for every field, and are what the driver wants in unused ones.
        let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        properties.location.id = context.ordinal() as i32;
        // SAFETY: the properties are complete.
        let handle = unsafe { result::mem_pool::create(&properties) }?;
        let pool = Self { handle, context: context.clone(), limit };
        let (attribute, mut keep) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: this attribute is a `u64`.
        unsafe { result::mem_pool::set_attribute(handle, attribute, (&raw mut keep).cast()) }?;
        Ok(pool)
    }

    pub(crate) fn peak(&self) -> Result<usize> {
        let (attribute, mut bytes) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0u64);
        // SAFETY: this attribute is a `u64`.
        unsafe {
            result::mem_pool::get_attribute(self.handle, attribute, (&raw mut bytes).cast())
        }?;
        Ok(bytes as usize)
    }

    pub(crate) fn trim(&self) -> Result<()> {
        // SAFETY: the pool is alive, and trimming leaves memory in use alone.
        Ok(unsafe { result::mem_pool::trim_to(self.handle, 0) }?)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the driver keeps a destroyed pool until its last allocation is freed.
        let destroy = |()| unsafe { result::mem_pool::destroy(self.handle) };
        self.context.record_err(self.context.bind_to_thread().and_then(destroy));
    }
}

/// Gives a thread its context back when dropped. Memory is freed on whichever thread lets go of it,
/// and to other libraries a new context there would be a change of device.
pub(crate) struct CurrentContext(Option<sys::CUcontext>);

impl CurrentContext {
    pub(crate) fn keep() -> Self {
        Self(result::ctx::get_current().ok().flatten())
    }
}

impl Drop for CurrentContext {
    fn drop(&mut self) {
        if let Some(context) = self.0 {
            // SAFETY: it was current on this thread a moment ago.
            let _ = unsafe { result::ctx::set_current(context) };
        }
    }
}

/// The streams with unfinished business in an allocation.
struct Users {
    writer: Arc<CudaStream>,
    /// Others, which have waited for the writer.
    readers: Vec<Arc<CudaStream>>,
}

struct Allocation {
    address: u64,
    context: Arc<CudaContext>,
    users: Mutex<Users>,
    /// What keeps another library's memory alive. Ours has none.
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _current = CurrentContext::keep();
        let Users { writer, readers } = &*lock(&self.users);
        let release = || {
            readers.iter().try_for_each(|reader| writer.join(reader))?;
            if self.owner.is_some() {
                // The owner knows nothing of our streams, and may reuse the memory at once.
                return writer.synchronize();
            }
            self.context.bind_to_thread()?;
            // SAFETY: the address is ours, and this stream now follows every use of it.
            unsafe { result::free_async(self.address, writer.cu_stream()) }
        };
        self.context.record_err(release());
    }
}

/// Some bytes of device memory. Clones and slices share them.
#[derive(Clone)]
pub struct DeviceBuffer {
    allocation: Arc<Allocation>,
    offset: usize,
    len: usize,
}

impl DeviceBuffer {
    fn new(gpu: &Gpu, address: u64, len: usize, owner: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        let users = Mutex::new(Users { writer: gpu.stream.clone(), readers: Vec::new() });
        let context = gpu.context().clone();
        let allocation = Arc::new(Allocation { address, context, users, owner });
        Self { allocation, offset: 0, len }
    }

    /// Wraps another library's memory. When the last clone is dropped, that waits for the streams
    /// that used it, and then drops `owner`.
    ///
    /// # Safety
    ///
    /// `len` bytes at `address` must be memory of `gpu`'s device for as long as `owner` lives, and
    /// ready for use in the order of `gpu`'s stream.
    pub unsafe fn from_raw(
        gpu: &Gpu,
        address: u64,
        len: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self::new(gpu, address, len, Some(owner))
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device address. Work of your own that uses it should come after
    /// [`address_on`](Self::address_on), unless it runs on the stream that wrote the buffer.
    pub fn address(&self) -> u64 {
        self.allocation.address + self.offset as u64
    }

    /// The device address, for work that reads it on `gpu`'s stream. That stream waits until the
    /// bytes are written, and the memory is not reused before the stream is done with it.
    pub fn address_on(&self, gpu: &Gpu) -> Result<u64> {
        self.check_context(gpu)?;
        self.order_read(&gpu.stream)?;
        Ok(self.address())
    }

    fn order_read(&self, stream: &Arc<CudaStream>) -> Result<()> {
        let mut users = lock(&self.allocation.users);
        if users.writer != *stream && !users.readers.contains(stream) {
            stream.join(&users.writer)?;
            users.readers.push(stream.clone());
        }
        Ok(())
    }

    /// The device address, for work that writes it on `gpu`'s stream.
    pub(crate) fn address_to_write(&self, gpu: &Gpu) -> Result<u64> {
        self.check_context(gpu)?;
        let mut users = lock(&self.allocation.users);
        for other in users.readers.iter().chain([&users.writer]).filter(|&user| *user != gpu.stream)
        {
            gpu.stream.join(other)?;
        }
        *users = Users { writer: gpu.stream.clone(), readers: Vec::new() };
        Ok(self.address())
    }

    fn check_context(&self, gpu: &Gpu) -> Result<()> {
        if self.allocation.context.cu_ctx() != gpu.context().cu_ctx() {
            return Err(Error::invalid(
                "a buffer belongs to another GPU; move it with `Gpu::copy`",
            ));
        }
        Ok(gpu.context().bind_to_thread()?)
    }

    /// Refuses a caller's buffer that is too short, or misaligned.
    pub(crate) fn check_fits(&self, len: usize, alignment: usize) -> Result<()> {
        if self.len < len {
            return Err(Error::invalid(format!(
                "a buffer of {} bytes cannot hold {len}",
                self.len
            )));
        }
        if !self.address().is_multiple_of(alignment as u64) {
            return Err(Error::invalid(format!(
                "a buffer must start at a multiple of {alignment}"
            )));
        }
        Ok(())
    }

    /// Some of the bytes.
    ///
    /// # Panics
    ///
    /// If `range` is not within the buffer.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside {self:?}");
        let allocation = self.allocation.clone();
        Self { allocation, offset: self.offset + range.start, len: range.len() }
    }
}

impl fmt::Debug for DeviceBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} bytes at {:#x})", self.len, self.address())
    }
}

impl Gpu {
    /// Allocates `len` bytes, with unspecified contents.
    pub fn alloc(&self, len: usize) -> Result<DeviceBuffer> {
        self.context().bind_to_thread()?;
        if len > self.pool.limit {
            return Err(Error::OutOfMemory { bytes: len });
        }
        // Kernels use whole words, and an empty buffer needs an address too.
        let padded = len.max(1).next_multiple_of(16);
        let attempt = || {
            // SAFETY: the pool and the stream are alive, and of this context.
            unsafe {
                result::mem_pool::alloc_async(self.pool.handle, padded, self.stream.cu_stream())
            }
            .map_err(|error| allocation_error(error, len))
        };
        let address = match attempt() {
            // Memory whose release is still queued may be enough.
            Err(Error::OutOfMemory { .. }) => {
                self.context().synchronize()?;
                self.pool.trim()?;
                attempt()?
            }
            other => other?,
        };
        Ok(DeviceBuffer::new(self, address, len, None))
    }

    /// Copies bytes to the device.
    pub fn upload_bytes(&self, bytes: &[u8]) -> Result<DeviceBuffer> {
        let buffer = self.alloc(bytes.len())?;
        self.write(bytes, &buffer)?;
        Ok(buffer)
    }

    /// Copies bytes from the device. Waits for the stream.
    pub fn download_bytes(&self, buffer: &DeviceBuffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.len];
        self.read(buffer, &mut bytes)?;
        Ok(bytes)
    }

    /// Copies `from`, which may be on another GPU, to the start of `to`, which is on this one.
    pub fn copy(&self, from: &DeviceBuffer, to: &DeviceBuffer) -> Result<()> {
        to.check_fits(from.len, 1)?;
        from.order_read(&self.stream)?;
        let (source, target) = (from.address(), to.address_to_write(self)?);
        let (theirs, ours) = (from.allocation.context.cu_ctx(), self.context().cu_ctx());
        // SAFETY: both buffers hold that many bytes, and outlive the stream's use of them.
        Ok(unsafe {
            if theirs == ours {
                result::memcpy_dtod_async(target, source, from.len, self.stream.cu_stream())
            } else {
                result::memcpy_peer_async(
                    ours,
                    target,
                    theirs,
                    source,
                    from.len,
                    self.stream.cu_stream(),
                )
            }
        }?)
    }

    /// `bytes` must be pageable, or else left alone until the stream has passed this point.
    pub(crate) fn write(&self, bytes: &[u8], to: &DeviceBuffer) -> Result<()> {
        to.check_fits(bytes.len(), 1)?;
        // SAFETY: the buffer is long enough. The driver has read pageable memory when it returns.
        Ok(unsafe {
            result::memcpy_htod_async(to.address_to_write(self)?, bytes, self.stream.cu_stream())
        }?)
    }

    /// Like [`write`](Self::write), without waiting for the buffer's other users.
    ///
    /// # Safety
    ///
    /// None of them may touch these bytes, and the buffer's writer must then wait for this stream.
    pub(crate) unsafe fn write_beside(&self, bytes: &[u8], to: &DeviceBuffer) -> Result<()> {
        to.check_fits(bytes.len(), 1)?;
        // SAFETY: as in `write`, and the caller's promise.
        Ok(unsafe { result::memcpy_htod_async(to.address(), bytes, self.stream.cu_stream()) }?)
    }

    /// Fills `bytes` from the start of `from`. Waits for the stream.
    pub(crate) fn read(&self, from: &DeviceBuffer, bytes: &mut [u8]) -> Result<()> {
        from.check_fits(bytes.len(), 1)?;
        // SAFETY: the buffer is long enough, and the copy ends before `bytes` is given back.
        unsafe {
            result::memcpy_dtoh_async(bytes, from.address_on(self)?, self.stream.cu_stream())
        }?;
        self.synchronize()
    }

    pub(crate) fn zero(&self, buffer: &DeviceBuffer) -> Result<()> {
        let address = buffer.address_to_write(self)?;
        // SAFETY: these are the buffer's own bytes.
        Ok(unsafe { result::memset_d8_async(address, 0, buffer.len, self.stream.cu_stream()) }?)
    }
}

/// Hands out aligned parts of a buffer that is yet to be allocated.
#[derive(Debug, Default)]
pub(crate) struct Arena {
    pub(crate) len: usize,
}

impl Arena {
    pub(crate) fn reserve(&mut self, len: usize) -> Range<usize> {
        let start = self.len;
        self.len = (start + len).next_multiple_of(ALIGNMENT);
        start..start + len
    }
}
