//! The encodings that can be asked for by name.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::tile::{Options, Scope};

macro_rules! encodings {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// An encoding to force on a column, in place of the encoder's own choice.
        ///
        /// The eleven schemes, [`Fl`](Self::Fl) to [`DeltaAafl`](Self::DeltaAafl), fit every
        /// fixed-width type but booleans and fixed-size binary. In a nested column, an encoding
        /// applies to the leaves that it fits, and there must be one.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Encoding {
            $($(#[$doc])* $variant,)*
        }

        impl Encoding {
            /// Every encoding.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used on the command line, and by [`FromStr`].
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

encodings! {
    /// Fixed length: every value in the bits of the widest, end to end.
    Fl = "fl",
    /// Frame of reference: `fl`, counting from the least value.
    For = "for",
    /// `for`, with outliers kept as patches.
    Pfl = "pfl",
    /// `for`, with a width and a reference for each tile.
    AdaptiveFl = "adaptive-fl",
    /// Aligned fixed length: `fl` in lanes, for vector instructions and GPUs.
    Afl = "afl",
    /// `afl`, counting from the least value.
    Afor = "afor",
    /// `afor`, with outliers kept as patches.
    Pafl = "pafl",
    /// `afor`, with a width and a reference for each tile.
    Aafl = "aafl",
    /// `afl` on the differences between rows.
    DeltaAfl = "delta-afl",
    /// `pafl` on the differences between rows.
    DeltaPafl = "delta-pafl",
    /// `aafl` on the differences between rows.
    DeltaAafl = "delta-aafl",
    /// The values as they are. Fits every type.
    Plain = "plain",
    /// One value for each row group. Writing fails if there are more.
    Constant = "constant",
    /// Codes into a sorted table of the distinct values. Fits all but booleans.
    Dictionary = "dictionary",
    /// One value for each run of equal ones. Fits every type.
    Runs = "runs",
    /// Only the rows that differ from null, or from the commonest value. Fits every type.
    Sparse = "sparse",
    /// Decimal fractions as integers. Fits `Float32` and `Float64`.
    Alp = "alp",
    /// A small dictionary for the high bits, and the rest packed. Fits `Float32` and `Float64`.
    AlpRd = "alp-rd",
    /// Codes into a table of common substrings. Fits strings and binary.
    OnPair = "onpair",
}

impl Encoding {
    /// The stream options of the eleven schemes; `None` for the other encodings.
    pub fn options(self) -> Option<Options> {
        use Encoding::*;
        let (reference, patches) = match self {
            Fl | Afl | DeltaAfl => (None, false),
            For | Afor => (Some(Scope::Stream), false),
            Pfl | Pafl | DeltaPafl => (Some(Scope::Stream), true),
            AdaptiveFl | Aafl | DeltaAafl => (Some(Scope::Tile), false),
            _ => return None,
        };
        Some(Options {
            aligned: !matches!(self, Fl | For | Pfl | AdaptiveFl),
            width: reference.unwrap_or(Scope::Stream),
            reference,
            delta: matches!(self, DeltaAfl | DeltaPafl | DeltaAafl),
            patches,
            ..Options::NONE
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let mut all = Self::ALL.iter().copied();
        all.find(|encoding| encoding.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|encoding| encoding.name()).collect();
            Error::invalid(format_args!(
                "unknown encoding {name:?}; choose from {}",
                names.join(", ")
            ))
        })
    }
}
