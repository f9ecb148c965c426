//! The native half of Fletch's Python module.
