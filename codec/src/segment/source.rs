//! Where a reader's bytes come from.

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;

/// Storage that can be read at any position, from several threads.
pub trait Source: Debug + Send + Sync + 'static {
    /// The number of bytes.
    fn size(&self) -> io::Result<u64>;

    /// Exactly the bytes of `range`.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;
}

impl Source for Bytes {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.len() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

impl Source for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let len = range.end.saturating_sub(range.start) as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len)?;
        while bytes.len() < len {
            match append_at(self, range.start + bytes.len() as u64, &mut bytes) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        bytes.truncate(len);
        Ok(bytes.into())
    }
}

/// Reads into the spare capacity. Zeroing it first, as `std` requires, would slow scans by a twentieth.
#[cfg(unix)]
fn append_at(file: &File, offset: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::pread(file, rustix::buffer::spare_capacity(bytes), offset)?)
}

#[cfg(windows)]
fn append_at(file: &File, offset: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let len = bytes.len();
    bytes.resize(bytes.capacity(), 0);
    let read = std::os::windows::fs::FileExt::seek_read(file, &mut bytes[len..], offset);
    bytes.truncate(len + read.as_ref().unwrap_or(&0));
    read
}
