//! Copies to, from and between devices.

use cudarc::driver::{result, sys};

use crate::{DeviceBuffer, Gpu, Result};

/// Whether CUDA knows nothing of this memory: it is neither pinned nor managed.
fn is_pageable(bytes: &[u8]) -> Result<bool> {
    let mut attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut kind = 0u32;
    let mut answer = (&raw mut kind).cast();
    // SAFETY: this attribute is a `u32`. For an unknown address, this call gives 0 and no error.
    unsafe { sys::cuPointerGetAttributes(1, &mut attribute, &mut answer, bytes.as_ptr() as u64) }
        .result()?;
    Ok(kind == 0)
}

impl Gpu {
    /// Copies bytes to the device. If they are pinned, this waits for the stream.
    pub fn upload_bytes(&self, bytes: &[u8]) -> Result<DeviceBuffer> {
        let buffer = self.alloc(bytes.len())?;
        self.write(bytes, &buffer)?;
        Ok(buffer)
    }

    /// Copies bytes from the device. Waits for the stream.
    pub fn download_bytes(&self, buffer: &DeviceBuffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.len()];
        self.read(buffer, &mut bytes)?;
        Ok(bytes)
    }

    /// Copies `from`, which may be on another GPU, to the start of `to`, which is on this one.
    pub fn copy(&self, from: &DeviceBuffer, to: &DeviceBuffer) -> Result<()> {
        to.check_fits(from.len(), 1)?;
        from.order_read(&self.stream)?;
        let source = from.address();
        let target = to.address_to_write(self)?;
        let theirs = from.context().cu_ctx();
        let ours = self.context().cu_ctx();
        // SAFETY: both buffers hold that many bytes, and outlive the stream's use of them.
        Ok(unsafe {
            if theirs == ours {
                result::memcpy_dtod_async(target, source, from.len(), self.stream.cu_stream())
            } else {
                result::memcpy_peer_async(
                    ours,
                    target,
                    theirs,
                    source,
                    from.len(),
                    self.stream.cu_stream(),
                )
            }
        }?)
    }

    /// Copies bytes to the start of `to`. They have been read when this returns.
    pub(crate) fn write(&self, bytes: &[u8], to: &DeviceBuffer) -> Result<()> {
        // SAFETY: the driver reads pageable memory before it returns, and any other is waited for.
        unsafe { self.write_later(bytes, to) }?;
        if is_pageable(bytes)? { Ok(()) } else { self.synchronize() }
    }

    /// # Safety
    ///
    /// `bytes` must be pageable, or else left alone until the stream has passed this point.
    pub(crate) unsafe fn write_later(&self, bytes: &[u8], to: &DeviceBuffer) -> Result<()> {
        to.check_fits(bytes.len(), 1)?;
        // SAFETY: the buffer is long enough, and the caller's promise.
        Ok(unsafe {
            result::memcpy_htod_async(to.address_to_write(self)?, bytes, self.stream.cu_stream())
        }?)
    }

    /// Like [`write`](Self::write), without waiting for the buffer's other users.
    ///
    /// # Safety
    ///
    /// `bytes` must be pageable. No other user may touch their place, and the buffer's writer must then
    /// wait for this stream.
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
        self.fill(buffer, 0)
    }

    pub(crate) fn fill(&self, buffer: &DeviceBuffer, byte: u8) -> Result<()> {
        let address = buffer.address_to_write(self)?;
        // SAFETY: these are the buffer's own bytes.
        Ok(unsafe {
            result::memset_d8_async(address, byte, buffer.len(), self.stream.cu_stream())
        }?)
    }
}
