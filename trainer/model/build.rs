//! With the `cuda` feature, compiles the kernels: to machine code for Ampere and Hopper, and to PTX, which the driver
//! finishes for any later card.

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
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("kernels.fatbin");
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]);
    nvcc.args(["--fatbin", "-std=c++17", &format!("{KERNELS}/all.cu"), "-o"]).arg(out);
    match nvcc.status() {
        Ok(status) if status.success() => {}
        Ok(status) => panic!("nvcc ended with {status}"),
        Err(error) => panic!("the `cuda` feature needs the CUDA toolkit's nvcc on the PATH: {error}"),
    }
}
