//! What the codec needs to know about Arrow arrays, whatever their type.

pub(crate) mod children;
pub(crate) mod flat;
pub(crate) mod merge;
pub(crate) mod weight;
