//! The independent options of a packed stream.

use crate::Result;
use crate::error::ensure;

/// What one reference serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The whole stream.
    Stream,
    /// One tile.
    Tile,
}

/// How a stream is packed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// In lanes and lines, rather than end to end.
    pub aligned: bool,
    /// One width, or one for each tile.
    pub width: Scope,
    /// Whether numbers count from a reference, and how many there are.
    pub reference: Option<Scope>,
    /// Whether numbers count in steps of a common factor.
    pub stride: bool,
    /// Whether the stream holds differences to the previous row.
    pub delta: bool,
    /// Whether outliers are kept apart.
    pub patches: bool,
}

const PACKED: u8 = 128;

impl Options {
    /// No option at all: `fl`.
    pub(crate) const NONE: Self = Self {
        aligned: false,
        width: Scope::Stream,
        reference: None,
        stride: false,
        delta: false,
        patches: false,
    };

    /// The byte that starts such a stream.
    pub fn form(self) -> u8 {
        let flags = [
            self.aligned,
            self.width == Scope::Tile,
            self.reference == Some(Scope::Stream),
            self.reference == Some(Scope::Tile),
            self.delta,
            self.patches,
            self.stride,
        ];
        (0..).zip(flags).fold(PACKED, |form, (bit, set)| form | u8::from(set) << bit)
    }

    pub(crate) fn from_form(form: u8) -> Result<Self> {
        let set = |bit: u8| form >> bit & 1 == 1;
        ensure!(form >= PACKED && !(set(2) && set(3)), "no stream has form {form}");
        Ok(Self {
            aligned: set(0),
            width: if set(1) { Scope::Tile } else { Scope::Stream },
            reference: set(2).then_some(Scope::Stream).or(set(3).then_some(Scope::Tile)),
            delta: set(4),
            patches: set(5),
            stride: set(6),
        })
    }

    /// FeatherGPU's name for these options, or one built the same way.
    pub(crate) fn name(self) -> String {
        let by_tile = self.width == Scope::Tile || self.reference == Some(Scope::Tile);
        let (horizontal, aligned) = match (by_tile, self.patches, self.reference) {
            (true, true, _) => ("adaptive-pfl", "adaptive-pafl"),
            (true, false, _) => ("adaptive-fl", "aafl"),
            (false, true, _) => ("pfl", "pafl"),
            (false, false, Some(_)) => ("for", "afor"),
            (false, false, None) => ("fl", "afl"),
        };
        let prefix = if self.delta { "delta-" } else { "" };
        [prefix, if self.aligned { aligned } else { horizontal }].concat()
    }
}
