//! A product of strided views, in the terms of `cublasGemmStridedBatchedEx`.

use candle_core::{DType, Result, Tensor, bail};

/// One operand of a [`Gemm`], which is column-major as cuBLAS has it.
#[derive(Clone)]
pub(crate) struct Matrix {
    pub tensor: Tensor,
    pub transposed: bool,
    /// From one stored column to the next.
    pub leading: i32,
    /// From one matrix of the batch to the next.
    pub stride: i64,
}

/// c = a · b + beta · c, with a `m × k` and b `k × n`, for each of `batch` matrices. Sums and c are f32.
#[derive(Clone)]
pub(crate) struct Gemm {
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub batch: i32,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub beta: f32,
}

impl Matrix {
    /// The transpose of `view`, which is `[rows, columns]` or a batch of those; and the view's three sizes.
    fn new(view: &Tensor) -> Result<(Self, [usize; 3])> {
        let (sizes @ [_, rows, columns], [stride, down, across]) = match (view.dims(), view.stride()) {
            (&[rows, columns], &[down, across]) => ([1, rows, columns], [0, down, across]),
            (&[batch, rows, columns], &[stride, down, across]) => {
                ([batch, rows, columns], [stride, down, across])
            }
            (dims, _) => bail!("a tensor of shape {dims:?} is no matrix"),
        };
        let (transposed, leading) = match (down, across) {
            (leading, 1) if leading >= columns => (false, leading),
            (1, leading) if leading >= rows => (true, leading),
            _ => bail!(
                "a matrix with the layout {:?} has neither rows nor columns in one piece",
                view.layout()
            ),
        };
        Ok((
            Self { tensor: view.clone(), transposed, leading: leading.try_into()?, stride: stride as i64 },
            sizes,
        ))
    }
}

impl Gemm {
    /// out = left · right, or out += that. cuBLAS reads a row-major matrix as its transpose, so it is asked for
    /// outᵀ = rightᵀ · leftᵀ.
    pub fn new(left: &Tensor, right: &Tensor, out: &Tensor, adding: bool) -> Result<Self> {
        let ((a, a_sizes), (b, b_sizes), (c, [batch, n, m])) =
            (Matrix::new(right)?, Matrix::new(left)?, Matrix::new(out)?);
        let k = a_sizes[1];
        let types_fit = left.dtype() == right.dtype() && out.dtype() == DType::F32;
        if !types_fit || c.transposed || a_sizes != [batch, k, m] || b_sizes != [batch, n, k] {
            bail!("{left:?} · {right:?} does not fit {out:?}");
        }
        let [m, n, k, batch] = [m, n, k, batch].map(i32::try_from);
        Ok(Self { m: m?, n: n?, k: k?, batch: batch?, a, b, c, beta: adding.into() })
    }
}
