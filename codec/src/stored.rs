//! A chunk read as what is stored, which is cheaper than its own type for some work.
//!
//! Each of these is a chunk with the same rows and nulls, and the same bytes.

use arrow_schema::DataType;

use crate::Chunk;
use crate::arrays::children::has_validity;
use crate::chunk::as_unsigned;
use crate::column::mask::Mask;
use crate::column::node::Body;
use crate::column::values::Values;

#[doc(hidden)]
impl Chunk {
    /// The codes of its [`dictionary`](Self::dictionary), as unsigned integers. They are not checked.
    pub fn as_codes(&self) -> Option<Self> {
        let (data_type, body) = as_unsigned(self.codes()?.ints.clone());
        Some(self.retyped(data_type, body))
    }

    /// The digits of a decimal as `Int64`, if they are stored in that.
    pub fn as_digits(&self) -> Option<Self> {
        let body = &self.node().body;
        let is_narrow =
            matches!(body, Body::Fixed(limbs) if matches!(limbs[..], [Values { size: 8, .. }]));
        (is_narrow && self.data_type().is_decimal())
            .then(|| self.retyped(DataType::Int64, body.clone()))
    }

    /// Strings as `Utf8View`, which shares the bytes of a dictionary's entries.
    pub fn as_views(&self) -> Option<Self> {
        let is_text = self.data_type().is_string();
        is_text.then(|| self.retyped(DataType::Utf8View, self.node().body.clone()))
    }

    /// Booleans that have nothing but its nulls. `None` for a type whose values may hide others.
    pub fn as_nulls(&self) -> Option<Self> {
        let data_type = self.data_type();
        let shows_nulls = has_validity(data_type) && !matches!(data_type, DataType::Dictionary(..));
        shows_nulls.then(|| self.retyped(DataType::Boolean, Body::Boolean(Mask::all(self.len()))))
    }
}
