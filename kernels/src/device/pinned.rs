//! Pinned host buffers, kept for reuse: pinning memory is far slower than copying it.

use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaEvent, result};

use crate::device::lock;
use crate::device::memory::allocation_error;
use crate::{DeviceBuffer, Gpu, Result};

/// Most buffers have this size. It is large enough for PCIe to reach its speed, and small enough
/// to stay in cache between being read and being checked.
pub(crate) const BUFFER_BYTES: usize = 1 << 20;

/// Up to this many buffers may wait for their uploads before one is waited for.
const MAX_IDLE: usize = 32;

#[derive(Debug)]
struct Pinned {
    start: *mut u8,
    capacity: usize,
    /// Follows the last upload from this buffer.
    uploaded: CudaEvent,
}

// SAFETY: it owns its memory, like a `Vec`.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        let uploaded = gpu.context().new_event(None)?;
        // SAFETY: no flags are asked for. The memory is initialised at once, and freed on drop.
        let start = unsafe {
            let start = result::malloc_host(capacity, 0)
                .map_err(|error| allocation_error(error, capacity))?;
            start.write_bytes(0, capacity);
            start.cast()
        };
        Ok(Self { start, capacity, uploaded })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no upload reads it once the event has passed.
        let free = |()| unsafe { result::free_host(self.start.cast()) };
        self.uploaded.context().record_err(self.uploaded.synchronize().and_then(free));
    }
}

/// Idle buffers, oldest first.
#[derive(Debug, Default)]
pub(crate) struct PinnedPool(Mutex<Vec<Pinned>>);

impl PinnedPool {
    pub(crate) fn clear(&self) {
        lock(&self.0).clear();
    }

    fn take(&self, len: usize) -> Option<Pinned> {
        let mut idle = lock(&self.0);
        let oldest = idle.iter().position(|buffer| buffer.capacity >= len);
        if idle.len() >= MAX_IDLE {
            return Some(idle.remove(oldest.unwrap_or(0))).filter(|buffer| buffer.capacity >= len);
        }
        oldest.filter(|&index| idle[index].uploaded.is_complete()).map(|index| idle.remove(index))
    }
}

/// Bytes on their way to the device. Dropping them returns their buffer to the pool.
#[derive(Debug)]
pub(crate) struct Staged {
    buffer: Option<Pinned>,
    len: usize,
    pool: Arc<PinnedPool>,
}

impl Staged {
    /// Has `fill` write as many bytes as `to` holds, and queues their upload to it.
    pub(crate) fn upload(
        gpu: &Gpu,
        to: &DeviceBuffer,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let len = to.len();
        let buffer = match gpu.pinned.take(len) {
            Some(buffer) => buffer,
            None => Pinned::new(gpu, len.max(1).next_multiple_of(BUFFER_BYTES))?,
        };
        buffer.uploaded.synchronize()?;
        // SAFETY: the buffer holds `len` initialised bytes, which nothing else uses now.
        let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.start, len) };
        fill(bytes)?;
        // SAFETY: the buffer is neither written nor freed before the event below has passed.
        unsafe { gpu.write_later(bytes, to) }?;
        buffer.uploaded.record(&gpu.stream)?;
        Ok(Self { buffer: Some(buffer), len, pool: gpu.pinned.clone() })
    }
}

impl Gpu {
    /// Fills `joined` with `parts`, end to end. Small ones share a pinned buffer, since the driver takes
    /// its calls from one thread at a time.
    pub(crate) fn write_joined(&self, parts: &[&[u8]], joined: &DeviceBuffer) -> Result<()> {
        let mut parts = parts.iter();
        let mut unsent: &[u8] = &[];
        for start in (0..joined.len()).step_by(BUFFER_BYTES) {
            let to = joined.slice(start..joined.len().min(start + BUFFER_BYTES));
            Staged::upload(self, &to, |mut room| {
                while !room.is_empty() {
                    if unsent.is_empty() {
                        unsent = parts.next().expect("the parts fill the buffer");
                    }
                    let len = room.len().min(unsent.len());
                    room[..len].copy_from_slice(&unsent[..len]);
                    room = &mut room[len..];
                    unsent = &unsent[len..];
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Staged {
    fn as_ref(&self) -> &[u8] {
        let buffer = self.buffer.as_ref().expect("only drop takes the buffer");
        // SAFETY: the bytes are initialised, and not written again while `self` lives.
        unsafe { std::slice::from_raw_parts(buffer.start, self.len) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        lock(&self.pool.0).extend(self.buffer.take());
    }
}
