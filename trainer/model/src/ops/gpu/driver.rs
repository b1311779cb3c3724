//! What the ops ask of a GPU. CUDA provides it, and in tests an emulator does.

use std::ffi::c_void;
use std::fmt;

use candle_core::{DType, Device, Result, Shape, Tensor};

use super::gemm::Gemm;

/// A device that runs work in the order in which it is given.
pub(crate) trait Driver: Send + Sync {
    fn device(&self) -> &Device;

    /// A tensor for kernels to write before anything reads it.
    fn unwritten(&self, shape: Shape, dtype: DType) -> Result<Tensor>;

    /// Overwrites a contiguous tensor of as many u32.
    fn upload(&self, values: &[u32], target: &Tensor) -> Result<()>;

    fn run(&self, call: &Call) -> Result<()>;

    /// Makes a graph of calls that have been run before, without running them. They must outlive it.
    fn capture(&self, calls: &[Call]) -> Result<Box<dyn Graph>>;
}

/// Calls that are launched as one.
pub(crate) trait Graph: Send {
    /// Runs them on what their tensors now hold.
    fn replay(&mut self) -> Result<()>;
}

/// One piece of work. It keeps its tensors alive.
#[derive(Clone)]
pub(crate) enum Call {
    Launch(Launch),
    Gemm(Gemm),
}

/// Its name, and the shapes that it works on.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, tensors): (_, Vec<_>) = match self {
            Self::Launch(Launch { kernel, args, .. }) => {
                (*kernel, args.iter().filter_map(Arg::tensor).collect())
            }
            Self::Gemm(Gemm { a, b, c, .. }) => ("matrix product", vec![&b.tensor, &a.tensor, &c.tensor]),
        };
        let shapes: Vec<_> =
            tensors.iter().map(|x| format!("{} {:?}", x.dtype().as_str(), x.dims())).collect();
        write!(f, "{name} of {}", shapes.join(", "))
    }
}

/// A call of a kernel in `kernels/`. The arguments must be those that it declares, in sizes that it stays within.
#[derive(Clone)]
pub(crate) struct Launch {
    pub kernel: &'static str,
    pub grid: Grid,
    pub args: Vec<Arg>,
}

#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// Along x and y.
    pub blocks: [u32; 2],
    pub threads: u32,
}

impl Grid {
    /// A block for each row, with a thread for every four values.
    pub fn rows(rows: usize, width: usize) -> Self {
        Self { blocks: [rows as u32, 1], threads: width.div_ceil(4).next_multiple_of(32).min(1024) as u32 }
    }

    /// For a kernel that strides over `count` values.
    pub fn values(count: usize) -> Self {
        Self { blocks: [count.div_ceil(1024).min(1 << 14) as u32, 1], threads: 256 }
    }

    /// The same `count` times, along y.
    pub fn times(self, count: usize) -> Self {
        Self { blocks: [self.blocks[0], count as u32], ..self }
    }
}

/// A kernel's `Floats` or `Ids`, `Int`, or `float`.
#[derive(Clone)]
pub(crate) enum Arg {
    Tensor(Option<Tensor>),
    Int(usize),
    Float(f32),
}

impl From<&Tensor> for Arg {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(Some(tensor.clone()))
    }
}

impl From<Option<&Tensor>> for Arg {
    fn from(tensor: Option<&Tensor>) -> Self {
        Self::Tensor(tensor.cloned())
    }
}

impl From<usize> for Arg {
    fn from(int: usize) -> Self {
        Self::Int(int)
    }
}

impl From<f32> for Arg {
    fn from(float: f32) -> Self {
        Self::Float(float)
    }
}

impl Arg {
    fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(x) = self { x.as_ref() } else { None }
    }

    /// The bytes of the parameter, and zeros after them. `address` finds a tensor's first value.
    pub fn words(&self, address: impl Fn(&Tensor) -> Result<*mut c_void>) -> Result<[u64; 3]> {
        const { assert!(cfg!(target_endian = "little")) };
        Ok(match self {
            Self::Tensor(Some(x)) if !x.is_contiguous() => {
                candle_core::bail!("kernels take contiguous tensors")
            }
            Self::Tensor(Some(x)) => {
                [address(x)? as u64, x.elem_count() as u64, (x.dtype() == DType::BF16).into()]
            }
            Self::Tensor(None) => [0; 3],
            Self::Int(int) => [*int as u64, 0, 0],
            Self::Float(float) => [float.to_bits().into(), 0, 0],
        })
    }
}

/// `launch!(gpu, kernel, grid, arguments…)`
macro_rules! launch {
    ($gpu:expr, $kernel:ident, $grid:expr, $($arg:expr),+) => {
        $gpu.launch(stringify!($kernel), $grid, vec![$($arg.into()),+])
    };
}
pub(super) use launch;
