//! Matrix multiplication: how a product is cut into tasks, blocks and tiles.
//!
//! A tile reads its left operand where it lies and its right operand from packed panels. With few tokens,
//! packing the weights would cost as much as multiplying by them, so the product is computed transposed:
//! the weights stream past once, unpacked, and only the tokens are packed. Both ways add the same terms in
//! the same order.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::pack::{self, Block, Scratch, spread};
use super::tile::{Kernel, MAX_WIDTH, Precision, ROWS, Tile};

/// Words of the summed dimension in a block. With [`COLUMNS`], a packed block half fills a 512 KiB cache.
const DEPTH: usize = 576;
const COLUMNS: usize = 96;
/// Up to this many tokens, the weights stay unpacked.
const FEW_ROWS: usize = 192;
/// Words of a left operand that are rearranged at a time.
const BAND: usize = 1 << 21;
/// The most rows in a task, which bounds the buffer of a transposed product.
const TASK_ROWS: usize = 3072;
/// Multiply-adds below which a second thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 19;

/// A weight matrix rounded to bf16, made when it is first multiplied by few tokens. It halves the memory
/// that decoding reads. Whoever changes the weights must replace it.
#[derive(Default)]
pub(crate) struct Narrow(OnceLock<Vec<f32>>);

/// A borrowed row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    stored: Block,
    transposed: bool,
    narrow: Option<&'a Narrow>,
    borrow: PhantomData<&'a [f32]>,
}

impl<'a> Matrix<'a> {
    /// `values` as rows of `cols`.
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        let stored =
            Block { start: values.as_ptr().cast_mut(), rows: values.len() / cols, cols, stride: cols };
        Self { stored, transposed: false, narrow: None, borrow: PhantomData }
    }

    /// Gives the matrix a place to keep its bf16 copy.
    pub fn with_narrow(self, narrow: &'a Narrow) -> Self {
        Self { narrow: Some(narrow), ..self }
    }

    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn shape(self) -> (usize, usize) {
        let Block { rows, cols, .. } = self.stored;
        if self.transposed { (cols, rows) } else { (rows, cols) }
    }

    fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let stored =
            if self.transposed { self.stored.part(cols, rows) } else { self.stored.part(rows, cols) };
        Self { stored, narrow: None, ..self }
    }
}

/// How to multiply.
#[derive(Clone, Copy)]
pub(crate) struct Matmul {
    kernel: Kernel,
    precision: Precision,
    accumulate: bool,
    parallel: bool,
}

impl Matmul {
    /// On all threads, overwriting the output.
    pub fn new(precision: Precision) -> Self {
        Self { kernel: Kernel::best(precision), precision, accumulate: false, parallel: true }
    }

    /// In f32 on this thread, for a caller that is itself one of many tasks.
    pub fn serial() -> Self {
        Self { parallel: false, ..Self::new(Precision::F32) }
    }

    /// Adds to the output instead, if `accumulate`.
    pub fn adding(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    /// `out = a · b`. Panics if the shapes do not fit.
    pub fn run(self, out: &mut [f32], a: Matrix, b: Matrix) {
        let ((rows, depth), (b_rows, cols)) = (a.shape(), b.shape());
        assert!(depth == b_rows && depth > 0 && out.len() == rows * cols, "{rows}×{depth} · {b_rows}×{cols}");
        if out.is_empty() {
            return;
        }
        let out = Block { start: out.as_mut_ptr(), rows, cols, stride: cols };
        let this = Self { parallel: self.parallel && rows.max(16) * cols * depth >= PARALLEL_WORK, ..self };
        // SAFETY: the shapes were checked, `a` and `b` are borrowed, and `out` is ours alone.
        unsafe {
            if let Some(weights) = (self.parallel && rows <= FEW_ROWS).then(|| this.unpacked(b.t())).flatten()
            {
                return this.product(weights, a.t(), out, true);
            }
            if self.precision == Precision::F32 && !a.transposed {
                return this.product(a.stored, b, out, false);
            }
            let mut scratch = Scratch::default();
            let words = self.words(depth);
            for band in split(rows, (BAND / words).max(FEW_ROWS), ROWS) {
                let left = scratch.block(band.len(), words, spread(words));
                this.arrange(a.part(band.clone(), 0..depth), left);
                this.product(left, b, out.part(band, 0..cols), false);
            }
        }
    }

    fn words(self, depth: usize) -> usize {
        if self.precision == Precision::Bf16 { depth.div_ceil(2) } else { depth }
    }

    /// `matrix` as a left operand, if that takes no work beyond the first time.
    fn unpacked(self, matrix: Matrix) -> Option<Block> {
        let Block { rows, cols, .. } = Some(matrix.stored).filter(|_| !matrix.transposed)?;
        if self.precision == Precision::F32 {
            return Some(matrix.stored);
        }
        let block = |start| Block { start, rows, cols: self.words(cols), stride: self.words(cols) };
        let Narrow(narrow) = matrix.narrow?;
        // Not `get_or_init`: a thread that waits inside it may be handed work that needs the same lock.
        if narrow.get().is_none() {
            let mut words = vec![0.0; rows * self.words(cols)];
            // SAFETY: `words` has the shape of `matrix` in words.
            unsafe { self.arrange(matrix, block(words.as_mut_ptr())) };
            narrow.set(words).ok();
        }
        narrow.get().map(|words| block(words.as_ptr().cast_mut()))
    }

    fn for_each(self, tasks: usize, task: impl Fn(usize) + Sync + Send) {
        if self.parallel { (0..tasks).into_par_iter().for_each(task) } else { (0..tasks).for_each(task) }
    }

    /// Writes `a` into `left` as rows of words.
    unsafe fn arrange(self, a: Matrix, left: Block) {
        const STRIP: usize = 64;
        let (rows, depth) = a.shape();
        self.for_each(rows.div_ceil(STRIP), |strip| {
            let rows = strip * STRIP..rows.min((strip + 1) * STRIP);
            let (a, left) = (a.part(rows.clone(), 0..depth), left.part(rows, 0..left.cols));
            // SAFETY: each task has its own rows of `left`.
            unsafe {
                match a.transposed {
                    true => pack::transpose(self.in_words(a.t(), &mut Scratch::default()), left),
                    false => pack::pair_columns(a.stored, left),
                }
            }
        });
    }

    /// The stored block of the right operand `b`, in words.
    unsafe fn in_words(self, b: Matrix, scratch: &mut Scratch) -> Block {
        if self.precision == Precision::F32 {
            return b.stored;
        }
        let Block { rows, cols, .. } = b.stored;
        let (rows, cols) = if b.transposed { (rows, self.words(cols)) } else { (self.words(rows), cols) };
        let words = scratch.block(rows, cols, spread(cols));
        // SAFETY: `words` was just made in the right shape.
        unsafe {
            if b.transposed { pack::pair_columns(b.stored, words) } else { pack::pair_rows(b.stored, words) }
        };
        words
    }

    /// `left · b` into `out`, or into its transpose.
    unsafe fn product(self, left: Block, b: Matrix, out: Block, transposed: bool) {
        let (depth, cols) = b.shape();
        let width = self.kernel.width();
        let columns = split(cols, COLUMNS.next_multiple_of(width), width);
        // Equal tasks, in a number that the threads divide.
        let threads = if self.parallel { rayon::current_num_threads() } else { 1 };
        let least = left.rows.div_ceil(TASK_ROWS);
        let even = |bands: &usize| {
            (bands * columns.len()).is_multiple_of(threads) || bands * columns.len() > 6 * threads
        };
        let bands = (least..).find(even).unwrap_or(least);
        let rows = split(left.rows, left.rows.div_ceil(bands).next_multiple_of(ROWS), ROWS);
        self.for_each(rows.len() * columns.len(), |task| {
            let (rows, cols) = (rows[task / columns.len()].clone(), columns[task % columns.len()].clone());
            let (left, b) = (left.part(rows.clone(), 0..left.cols), b.part(0..depth, cols.clone()));
            // SAFETY: each task has its own rectangle of `out`.
            unsafe {
                if !transposed {
                    return self.block(left, b, out.part(rows, cols));
                }
                let (mut scratch, out) = (Scratch::default(), out.part(cols.clone(), rows.clone()));
                let padded = cols.len().next_multiple_of(self.kernel.lanes);
                let product = scratch.block(rows.len(), padded, padded);
                let used = product.part(0..rows.len(), 0..cols.len());
                if self.accumulate {
                    product.start.write_bytes(0, rows.len() * padded);
                    pack::transpose(out, used);
                }
                self.block(left, b, product);
                pack::transpose(used, out);
            }
        });
    }

    /// One task's share: few enough columns for a packed block of `b` to stay in the cache. `out` may be
    /// wider than `b`, up to whole vectors.
    unsafe fn block(self, left: Block, b: Matrix, out: Block) {
        let (Kernel { lanes, tiles }, width) = (self.kernel, self.kernel.width());
        let (depth, cols) = b.shape();
        let per_word = if self.precision == Precision::Bf16 { 2 } else { 1 };
        let (mut packed, mut paired) = (Scratch::default(), Scratch::default());
        let padded = cols.next_multiple_of(lanes);
        let packed = packed.block(DEPTH.min(left.cols), padded, padded).start;
        let mut edge = [0.0; ROWS * MAX_WIDTH];
        for first in (0..left.cols).step_by(DEPTH) {
            let words = DEPTH.min(left.cols - first);
            let b = b.part(first * per_word..depth.min((first + words) * per_word), 0..cols);
            let accumulate = self.accumulate || first > 0;
            // SAFETY: `packed` holds a block; a tile that would overhang `out` repeats the last row of
            // `left` and goes through `edge`.
            unsafe {
                pack::panels(self.in_words(b, &mut paired), b.transposed, width, lanes, packed);
                for row in (0..left.rows).step_by(ROWS) {
                    let a =
                        std::array::from_fn(|r| left.at((row + r).min(left.rows - 1), first).cast_const());
                    for col in (0..cols).step_by(width) {
                        let vectors = width.min(cols - col).div_ceil(lanes);
                        let to =
                            out.part(row..out.rows.min(row + ROWS), col..out.cols.min(col + vectors * lanes));
                        let (ahead, b) = (ROWS * left.stride, packed.add(col * words).cast_const());
                        let tile =
                            Tile { a, ahead, b, depth: words, c: to.start, c_stride: to.stride, accumulate };
                        if (to.rows, to.cols) == (ROWS, vectors * lanes) {
                            tiles[vectors - 1](&tile);
                        } else {
                            let edge = Block { start: edge.as_mut_ptr(), stride: MAX_WIDTH, ..to };
                            tiles[vectors - 1](&Tile {
                                c: edge.start,
                                c_stride: MAX_WIDTH,
                                accumulate: false,
                                ..tile
                            });
                            pack::copy(edge, to, accumulate);
                        }
                    }
                }
            }
        }
    }
}

/// Cuts `0..length` into the fewest near-equal ranges of about `most`, at multiples of `unit`.
fn split(length: usize, most: usize, unit: usize) -> Vec<Range<usize>> {
    let (parts, units) = (length.div_ceil(most), length.div_ceil(unit));
    let edge = |part: usize| length.min(units * part / parts * unit);
    (0..parts).map(|part| edge(part)..edge(part + 1)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn random(length: usize, seed: u64) -> Vec<f32> {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        (0..length).map(|_| rng.random_range(-1.0..1.0)).collect()
    }

    fn size() -> impl Strategy<Value = usize> {
        prop_oneof![1..20usize, 20..260usize]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_kernel_matches_a_plain_sum(
            (rows, cols) in (size(), size()),
            depth in prop_oneof![3 => size(), 1 => 570..1300usize],
            [a_transposed, b_transposed, accumulate, bf16, narrow] in any::<[bool; 5]>(),
        ) {
            let precision = if bf16 { Precision::Bf16 } else { Precision::F32 };
            let round = |x: f32| f64::from(if bf16 { half::bf16::from_f32(x).to_f32() } else { x });
            let (a, b, start) = (random(rows * depth, 1), random(depth * cols, 2), random(rows * cols, 3));
            let term = |i: usize, j: usize, k: usize| {
                round(a[if a_transposed { k * rows + i } else { i * depth + k }])
                    * round(b[if b_transposed { j * depth + k } else { k * cols + j }])
            };
            let sum = |at: usize| (0..depth).map(|k| term(at / cols, at % cols, k)).sum::<f64>();
            let expected: Vec<f64> = (0..rows * cols).map(|at| sum(at) + if accumulate { start[at].into() } else { 0.0 }).collect();
            let cache = Narrow::default();
            let a = if a_transposed { Matrix::new(&a, rows).t() } else { Matrix::new(&a, depth) };
            let b = if b_transposed { Matrix::new(&b, depth).t() } else { Matrix::new(&b, cols) };
            for kernel in Kernel::all(precision) {
                let mut out = start.clone();
                let b = if narrow { b.with_narrow(&cache) } else { b };
                Matmul { kernel, precision, accumulate, parallel: true }.run(&mut out, a, b);
                let error = out.iter().zip(&expected).map(|(&x, y)| (f64::from(x) - y).abs()).fold(0.0, f64::max);
                prop_assert!(error < 1e-4 && out.iter().all(|x| x.is_finite()), "{} lanes: {error}", kernel.lanes);
            }
        }
    }

    #[test]
    fn a_row_depends_on_neither_the_batch_nor_the_threads() {
        let (depth, cols) = (1301, 130);
        let (x, w) = (random(2000 * depth, 1), random(cols * depth, 2));
        for precision in [Precision::F32, Precision::Bf16] {
            let first_row = |rows: usize, threads: usize| {
                let (mut out, narrow) = (vec![1.0; rows * cols], Narrow::default());
                let (x, w) =
                    (Matrix::new(&x[..rows * depth], depth), Matrix::new(&w, depth).with_narrow(&narrow));
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                pool.install(|| Matmul::new(precision).adding(true).run(&mut out, x, w.t()));
                out[..cols].to_vec()
            };
            for (rows, threads) in [(1, 5), (33, 2), (2000, 3)] {
                assert_eq!(first_row(rows, threads), first_row(1, 1));
            }
        }
    }
}
