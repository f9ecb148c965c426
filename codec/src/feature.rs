//! What the format has gained since release 0.1. See "Features" in `docs/format.md`.

use std::collections::BTreeSet;

/// A form that a reader must know to read a column. The footer names those that each column uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    Bricks,
    Prefixes,
    References,
    Repeats,
    Templates,
    Tiers,
    Tiny,
}

pub(crate) type Features = BTreeSet<Feature>;

impl Feature {
    pub(crate) const ALL: [Self; 7] = [
        Self::Bricks,
        Self::Prefixes,
        Self::References,
        Self::Repeats,
        Self::Templates,
        Self::Tiers,
        Self::Tiny,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bricks => "bricks",
            Self::Prefixes => "prefixes",
            Self::References => "references",
            Self::Repeats => "repeats",
            Self::Templates => "templates",
            Self::Tiers => "tiers",
            Self::Tiny => "tiny",
        }
    }
}
