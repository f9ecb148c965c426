//! Compressed columns on the device: decoding, taking and encoding. Its kernels are in `cuda/codec/`.

pub(crate) mod column;
pub(crate) mod decode;
pub(crate) mod descriptor;
pub(crate) mod encode;
pub(crate) mod inflate;
pub(crate) mod plan;
pub(crate) mod repack;
pub(crate) mod take;
pub(crate) mod view;
