//! Fletch.
