//! Copies the CUDA headers to where maturin picks them up for the wheel.

use std::path::Path;
use std::{env, fs, io};

const HEADERS: &str = "../kernels/cuda";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={HEADERS}");
    let include = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("include");
    if include.exists() {
        fs::remove_dir_all(&include)?;
    }
    fs::create_dir(&include)?;
    // `fletch.cuh` includes nothing from the folders below.
    for entry in fs::read_dir(HEADERS)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "cuh") {
            fs::copy(entry.path(), include.join(entry.file_name()))?;
        }
    }
    Ok(())
}
