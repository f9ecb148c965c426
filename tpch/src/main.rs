//! Fletch.
fn main() {}
