//! For tests: a driver that runs the kernels' own source on CPU tensors, through `emulator.cpp`.
//!
//! It checks each launch against the kernel's declaration and each access against its tensor, and fills new tensors
//! with NaN.

use std::ffi::{CStr, CString, c_char, c_void};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use candle_core::{CpuStorage, DType, Device, Result, Shape, Storage, Tensor, bail};
use libloading::Library;

use super::driver::{Arg, Call, Driver, Graph, Grid, Launch};
use super::gemm::{Gemm, Matrix};

/// The library runs one kernel at a time.
static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("emulator.so");
    // A fortified longjmp refuses to change stacks.
    let flags = [
        "-std=c++17",
        "-O2",
        "-ftree-vectorize",
        "-fno-strict-aliasing",
        "-U_FORTIFY_SOURCE",
        "-shared",
        "-fPIC",
        "-o",
    ];
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/ops/gpu/emulator.cpp");
    assert!(
        Command::new("c++")
            .args(flags)
            .arg(&library)
            .arg(source)
            .status()
            .expect("there is a `c++`")
            .success()
    );
    // SAFETY: loading it only lists its kernels.
    Mutex::new(unsafe { Library::new(&library) }.unwrap())
});

#[derive(Clone)]
pub(super) struct Emulator {
    library: &'static Mutex<Library>,
    /// Whether blocks and threads run from the last to the first.
    reversed: bool,
    /// If not, it fails to capture a graph.
    pub has_graphs: bool,
}

/// Where a view's first value is, and how many values its allocation has from there.
fn locate(tensor: &Tensor) -> Result<(*mut c_void, usize)> {
    fn rest<T>(values: &[T]) -> (*mut c_void, usize) {
        (values.as_ptr().cast_mut().cast(), values.len())
    }
    let (storage, layout) = tensor.storage_and_layout();
    match &*storage {
        Storage::Cpu(CpuStorage::F32(values)) => Ok(rest(&values[layout.start_offset()..])),
        Storage::Cpu(CpuStorage::BF16(values)) => Ok(rest(&values[layout.start_offset()..])),
        Storage::Cpu(CpuStorage::U32(values)) => Ok(rest(&values[layout.start_offset()..])),
        _ => bail!("no kernel takes {:?}", tensor.dtype()),
    }
}

fn letter(arg: &Arg) -> u8 {
    match arg {
        Arg::Tensor(Some(tensor)) if tensor.dtype() == DType::U32 => b'U',
        Arg::Tensor(Some(_)) => b'F',
        Arg::Tensor(None) => b'-',
        Arg::Int(_) => b'i',
        Arg::Float(_) => b'f',
    }
}

impl Emulator {
    pub fn new(reversed: bool) -> Self {
        Self { library: &LIBRARY, reversed, has_graphs: true }
    }
}

impl Driver for Emulator {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn unwritten(&self, shape: Shape, dtype: DType) -> Result<Tensor> {
        Tensor::from_vec(vec![f32::NAN; shape.elem_count()], shape, &Device::Cpu)?.to_dtype(dtype)
    }

    fn upload(&self, values: &[u32], target: &Tensor) -> Result<()> {
        target.slice_set(&Tensor::from_slice(values, target.shape(), &Device::Cpu)?, 0, 0)
    }

    fn run(&self, call: &Call) -> Result<()> {
        type Fault = *const c_char;
        type Launcher = unsafe extern "C" fn(
            *const c_char,
            *const c_char,
            u32,
            u32,
            u32,
            *const &[u64; 3],
            bool,
        ) -> Fault;
        type Multiplier = unsafe extern "C" fn(i32, i32, i32, i32, *const [u64; 6], f32) -> Fault;
        let library = self.library.lock().unwrap();
        let fault = match call {
            &Call::Launch(Launch { kernel, grid: Grid { blocks: [x, y], threads }, ref args }) => {
                let words =
                    args.iter().map(|arg| arg.words(|x| Ok(locate(x)?.0))).collect::<Result<Vec<_>>>()?;
                let pointers: Vec<_> = words.iter().collect();
                let [name, letters] = [kernel.into(), args.iter().map(letter).collect::<Vec<_>>()]
                    .map(|text| CString::new(text).unwrap());
                // SAFETY: the function has this type, and checks the arguments and every access.
                unsafe {
                    let launch = library.get::<Launcher>("emulate_launch").unwrap();
                    launch(name.as_ptr(), letters.as_ptr(), x, y, threads, pointers.as_ptr(), self.reversed)
                }
            }
            Call::Gemm(Gemm { m, n, k, batch, a, b, c, beta }) => {
                let operands = [a, b, c].map(|Matrix { tensor, transposed, leading, stride }| {
                    let ((start, size), narrow) = (locate(tensor).unwrap(), tensor.dtype() == DType::BF16);
                    [
                        start as u64,
                        size as u64,
                        narrow.into(),
                        (*transposed).into(),
                        *leading as u64,
                        *stride as u64,
                    ]
                });
                // SAFETY: likewise.
                unsafe {
                    library.get::<Multiplier>("emulate_gemm").unwrap()(
                        *m,
                        *n,
                        *k,
                        *batch,
                        operands.as_ptr(),
                        *beta,
                    )
                }
            }
        };
        if fault.is_null() {
            return Ok(());
        }
        // SAFETY: a fault is a string literal.
        let fault = unsafe { CStr::from_ptr(fault) };
        bail!("{}", fault.to_string_lossy())
    }

    fn capture(&self, calls: &[Call]) -> Result<Box<dyn Graph>> {
        if !self.has_graphs {
            bail!("this driver has no graphs");
        }
        Ok(Box::new((self.clone(), calls.to_vec())))
    }
}

impl Graph for (Emulator, Vec<Call>) {
    fn replay(&mut self) -> Result<()> {
        self.1.iter().try_for_each(|call| self.0.run(call))
    }
}
