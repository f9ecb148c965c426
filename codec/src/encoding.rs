//! The encodings that can be asked for, by name or by profile.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::lc::Pipeline;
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
            /// An LC pipeline on the values' bytes, named as in `lc:DIFFMS_4 BIT_4 RZE_1`. Fits all
            /// but booleans.
            Lc(Pipeline),
        }

        impl Encoding {
            /// Every encoding but the pipelines.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name. [`Display`](fmt::Display) and [`FromStr`] also have a pipeline's stages.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Lc(_) => "lc",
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
    /// Zstandard, in blocks. Fits all but booleans. It is the one that a GPU cannot decode.
    Zstd = "zstd",
    /// Common values in fewer bits than rare ones. Fits all but booleans.
    Tiers = "tiers",
    /// A cycle, or lists that slide along one sequence, stored once. Fits fixed-width types of up to
    /// 64 bits.
    Repeats = "repeats",
    /// Numbers in a fixed text, such as counters, times and UUIDs. Fits strings and binary.
    Template = "template",
    /// How much of the row before each row begins with, and the rest. Fits strings and binary.
    Prefixes = "prefixes",
    /// What is left of a field once it is predicted along every axis. Fits fixed-width types of up to
    /// 64 bits. A row group whose values need more than 32 gets another encoding.
    Bricks = "bricks",
}

impl Encoding {
    /// The stream options of the eleven schemes; `None` for the other encodings.
    #[doc(hidden)]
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
        match self {
            Self::Lc(pipeline) => f.pad(&format!("lc:{pipeline}")),
            _ => f.pad(self.name()),
        }
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if let Some((prefix, stages)) = name.split_once(':')
            && prefix.eq_ignore_ascii_case("lc")
        {
            return stages.parse().map(Self::Lc);
        }
        let mut all = Self::ALL.iter().copied();
        all.find(|encoding| encoding.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|encoding| encoding.name()).collect();
            Error::invalid(format_args!(
                "unknown encoding {name:?}; choose from {}, or a pipeline such as 'lc:DIFFMS_4 RAZE_4'",
                names.join(", ")
            ))
        })
    }
}

/// Which encodings a writer chooses among.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Profile {
    /// Only those that decode a tile at a time, on a CPU and on a GPU.
    #[default]
    Fast,
    /// Also LC pipelines and zstd. Files are smaller, and slower to write and to read.
    Small,
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fast => "fast",
            Self::Small => "small",
        })
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let mut all = [Self::Fast, Self::Small].into_iter();
        all.find(|profile| profile.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid(format_args!("unknown profile {name:?}; choose from fast, small"))
        })
    }
}
