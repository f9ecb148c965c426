//! The encodings: how each is laid out, read and written. Choosing among them is `select`'s job,
//! and Arrow's nesting is that of `encode` and `decode`.

pub(crate) mod alp;
pub(crate) mod alp_rd;
pub(crate) mod dictionary;
pub(crate) mod guess;
pub(crate) mod ints;
pub(crate) mod leaf;
pub(crate) mod lengths;
pub(crate) mod mask;
pub(crate) mod node;
pub(crate) mod onpair;
mod prefixes;
pub(crate) mod quantized;
pub(crate) mod strings;
pub(crate) mod table;
pub(crate) mod template;
pub(crate) mod types;
pub(crate) mod values;
