//! The crate's one error type.

use arrow_schema::ArrowError;
use cudarc::driver::DriverError;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. All but [`Driver`](Self::Driver) leave the GPU as usable as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The CUDA driver's library is not installed.
    #[error(
        "no NVIDIA driver was found (libcuda): install one from https://www.nvidia.com/drivers, \
         or start the container with `--gpus all`"
    )]
    NoDriver,
    /// There is a driver, but no such GPU.
    #[error(
        "there is no GPU {ordinal}: the NVIDIA driver sees {count}; \
         check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    #[non_exhaustive]
    NoDevice {
        /// The GPU that was asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// The run-time compiler's library could not be loaded.
    #[error(
        "NVRTC, which compiles the GPU kernels, was not found ({0}): install the CUDA toolkit or \
         `pip install nvidia-cuda-nvrtc-cu12`, and if need be set FLETCH_NVRTC to the library's path"
    )]
    NoNvrtc(String),
    /// A kernel did not compile.
    #[error("compiling a kernel failed:\n{0}")]
    Compile(String),
    /// Device or pinned memory ran out.
    #[error("the GPU has no room for {bytes} more bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation that failed.
        bytes: usize,
    },
    /// Any other failure of a CUDA call.
    #[error("CUDA failed: {0}")]
    Driver(#[from] DriverError),
    /// A file could not be read.
    #[error("{origin}: {source}")]
    #[non_exhaustive]
    Io {
        /// The file, and the column if it is known.
        origin: String,
        /// The failure.
        source: std::io::Error,
    },
    /// The bytes could not be read, or were refused before they reached the GPU.
    #[error(transparent)]
    Codec(#[from] fletch_codec::Error),
    /// A chunk passed its checksums, but holds something impossible.
    #[error("{0}")]
    Corrupt(String),
    /// The caller asked for something impossible, such as a row past the end.
    #[error("{0}")]
    InvalidArgument(String),
    /// The GPU back end cannot do this, although the CPU may.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::InvalidArgument(cause.to_string())
    }

    /// Puts `origin`, which names a file and a column, before the message.
    pub(crate) fn within(mut self, origin: &str) -> Self {
        if let Self::Corrupt(cause) | Self::InvalidArgument(cause) | Self::Unsupported(cause) =
            &mut self
        {
            cause.insert_str(0, origin);
        }
        self
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        ArrowError::ExternalError(Box::new(error))
    }
}
