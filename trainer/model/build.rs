//! With the `cuda` feature, compiles the kernels to PTX, which the driver finishes for its card when it loads them.

use std::env;
use std::path::Path;
use std::process::Command;

const KERNELS: &str = "src/ops/gpu/kernels";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed={KERNELS}");
    println!("cargo::rerun-if-env-changed=NVCC_APPEND_FLAGS");
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("kernels.ptx");
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["--ptx", "-arch=compute_80", "-std=c++17", &format!("{KERNELS}/all.cu"), "-o"]).arg(out);
    match nvcc.status() {
        Ok(status) if status.success() => {}
        Ok(status) => panic!("nvcc ended with {status}"),
        Err(error) => panic!("the `cuda` feature needs the CUDA toolkit's nvcc on the PATH: {error}"),
    }
}
