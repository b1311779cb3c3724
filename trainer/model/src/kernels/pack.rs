//! Moving a matmul's operands into the order that the tiles read: rounding to bf16, transposing, copying.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::simd::prefetch;
use super::tile::LINE;
use super::wide;

/// A rectangle of words: `rows` runs of `cols`, `stride` apart. It borrows nothing, so whoever makes one
/// keeps its memory alive, and gives each thread that writes a rectangle of its own.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub start: *mut f32,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
}

// SAFETY: a block is only an address; every access through it is `unsafe`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn at(self, row: usize, col: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.stride + col)
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && cols.end <= self.cols);
        Self { start: self.at(rows.start, cols.start), rows: rows.len(), cols: cols.len(), ..self }
    }

    #[inline(always)]
    unsafe fn row<'a>(self, row: usize) -> &'a [f32] {
        // SAFETY: the caller has written this row.
        unsafe { std::slice::from_raw_parts(self.at(row, 0), self.cols) }
    }

    #[inline(always)]
    unsafe fn row_mut<'a>(self, row: usize) -> &'a mut [MaybeUninit<f32>] {
        // SAFETY: the caller alone has this row.
        unsafe { std::slice::from_raw_parts_mut(self.at(row, 0).cast(), self.cols) }
    }
}

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through `Block`")] [f32; LINE]);

/// Unwritten memory, aligned to cache lines.
#[derive(Default)]
pub(super) struct Scratch(Vec<Line>);

impl Scratch {
    /// A block that lasts until the next call, or until the scratch is dropped.
    pub fn block(&mut self, rows: usize, cols: usize, stride: usize) -> Block {
        self.0.reserve((rows * stride).div_ceil(LINE));
        Block { start: self.0.as_mut_ptr().cast(), rows, cols, stride }
    }
}

/// A row stride for `cols` words that is an odd number of cache lines, so that rows share no cache set.
pub(super) fn spread(cols: usize) -> usize {
    (cols.div_ceil(LINE) | 1) * LINE
}

/// Two numbers as one word of bf16 halves, each rounded to nearest even.
#[inline(always)]
fn pair(low: f32, high: f32) -> f32 {
    let round = |x: f32| {
        let bits = x.to_bits();
        if x.is_nan() { 0x7fc0 } else { bits.wrapping_add(0x7fff + ((bits >> 16) & 1)) >> 16 }
    };
    f32::from_bits(round(low) | round(high) << 16)
}

/// Pairs neighbouring columns of `from` into `to`, which is half as wide. An odd one out is paired with 0.
pub(super) unsafe fn pair_columns(from: Block, to: Block) {
    wide(
        #[inline(always)]
        || {
            for row in 0..from.rows {
                // SAFETY: the caller's blocks are as described.
                let (from, to) = unsafe { (from.row(row), to.row_mut(row)) };
                let (pairs, odd) = from.as_chunks();
                for (word, &[low, high]) in to.iter_mut().zip(pairs) {
                    word.write(pair(low, high));
                }
                if let [last] = odd {
                    to[pairs.len()].write(pair(*last, 0.0));
                }
            }
        },
    )
}

/// Pairs neighbouring rows of `from` into `to`, which is half as tall. An odd one out is paired with 0.
pub(super) unsafe fn pair_rows(from: Block, to: Block) {
    wide(
        #[inline(always)]
        || {
            for row in 0..to.rows {
                // SAFETY: the caller's blocks are as described.
                let (low, to) = unsafe { (from.row(2 * row), to.row_mut(row)) };
                if 2 * row + 1 < from.rows {
                    // SAFETY: as above.
                    for ((word, &low), &high) in to.iter_mut().zip(low).zip(unsafe { from.row(2 * row + 1) })
                    {
                        word.write(pair(low, high));
                    }
                } else {
                    for (word, &low) in to.iter_mut().zip(low) {
                        word.write(pair(low, 0.0));
                    }
                }
            }
        },
    )
}

/// Writes `from` over `to`, or adds it. Both have one shape.
pub(super) unsafe fn copy(from: Block, to: Block, accumulate: bool) {
    for row in 0..from.rows {
        for col in 0..from.cols {
            let (from, to) = (from.at(row, col), to.at(row, col));
            // SAFETY: within both blocks.
            unsafe { to.write(if accumulate { *from + *to } else { *from }) };
        }
    }
}

/// Cuts `from` into panels `width` wide, a multiple of 8, and writes them back to back from `to`. The last
/// is only as wide as it must be in whole vectors of `lanes`, and is filled up with zeros.
///
/// With `transposed`, the panels are those of `from`'s transpose.
pub(super) unsafe fn panels(from: Block, transposed: bool, width: usize, lanes: usize, to: *mut f32) {
    let (depth, cols) = if transposed { (from.cols, from.rows) } else { (from.rows, from.cols) };
    let whole = if transposed { 0 } else { cols / width };
    // SAFETY: the caller has room for `depth` rows of `cols` rounded up to `lanes`.
    unsafe {
        // Row by row, as a row of `from` is one run of memory.
        wide(
            #[inline(always)]
            || {
                for row in 0..if whole > 0 { depth } else { 0 } {
                    (0..cols).step_by(LINE).for_each(|col| prefetch(from.at(row + 8, col)));
                    for panel in 0..whole {
                        let (from, to) = (from.at(row, panel * width), to.add((panel * depth + row) * width));
                        for eighth in 0..width / 8 {
                            let words = from.cast::<[f32; 8]>().add(eighth).read();
                            to.cast::<[f32; 8]>().add(eighth).write(words);
                            // Keeps the compiler from turning the loop into a call to `memcpy`.
                            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
                        }
                    }
                }
            },
        );
        for first in (whole * width..cols).step_by(width) {
            let used = width.min(cols - first);
            let stride = used.next_multiple_of(lanes);
            let panel = Block { start: to.add(first * depth), rows: depth, cols: used, stride };
            if stride > used {
                panel.start.write_bytes(0, depth * stride);
            }
            match transposed {
                true => transpose(from.part(first..first + used, 0..depth), panel),
                false => copy(from.part(0..depth, first..first + used), panel, false),
            }
        }
    }
}

/// Writes the transpose of `from` over `to`.
pub(super) unsafe fn transpose(from: Block, to: Block) {
    let (rows, cols) = (from.rows / 4 * 4, from.cols / 4 * 4);
    // SAFETY: within both blocks.
    unsafe {
        // Bands of a cache line, so that each line of `to` is written whole at one go.
        for band in (0..rows).step_by(LINE) {
            for col in (0..cols).step_by(4) {
                for row in (band..rows.min(band + LINE)).step_by(4) {
                    prefetch(from.at(row + LINE + col / 4 % 4, col));
                    transpose_4x4(from.at(row, col), from.stride, to.at(col, row), to.stride);
                }
            }
        }
        for row in 0..from.rows {
            for col in if row < rows { cols } else { 0 }..from.cols {
                to.at(col, row).write(*from.at(row, col));
            }
        }
    }
}

#[inline(always)]
unsafe fn transpose_4x4(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
    // SAFETY: the caller has four rows of four words at both places, and SSE is part of x86-64.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::*;
            let [mut a, mut b, mut c, mut d] =
                [0, 1, 2, 3].map(|row| _mm_loadu_ps(from.add(row * from_stride)));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (row, words) in [a, b, c, d].into_iter().enumerate() {
                _mm_storeu_ps(to.add(row * to_stride), words);
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        for (row, col) in (0..16).map(|i| (i / 4, i % 4)) {
            to.add(col * to_stride + row).write(*from.add(row * from_stride + col));
        }
    }
}
