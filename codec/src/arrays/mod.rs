//! What the codec needs to know about Arrow arrays, whatever their type.

pub(crate) mod children;
pub(crate) mod distinct;
pub(crate) mod flat;
pub(crate) mod gather;
pub(crate) mod merge;
pub(crate) mod weight;
