//! Mutates a file's footer, and reads the file.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(|file: &[u8]| fletch_fuzz::read_every_way(file));

fuzz_mutator!(|data: &mut [u8], size: usize, _max_size: usize, seed: u32| {
    fletch_fuzz::mutate_footer(&mut data[..size], seed);
    size
});
