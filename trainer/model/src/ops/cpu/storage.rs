//! Reaching a CPU tensor's values without copying them.

use std::cell::Cell;
use std::ops::{Deref, Range};

use candle_core::{CpuStorage, DType, Device, Error, InplaceOp1, Layout, Result, Shape, Storage, Tensor};

fn unsupported() -> Error {
    Error::Msg("the fused ops take contiguous f32 tensors on the CPU".into())
}

fn range(layout: &Layout) -> Result<Range<usize>> {
    layout.contiguous_offsets().map(|(start, end)| start..end).ok_or_else(unsupported)
}

struct Values<G> {
    guard: G,
    range: Range<usize>,
}

impl<G: Deref<Target = Storage>> Deref for Values<G> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &*self.guard {
            Storage::Cpu(CpuStorage::F32(values)) => &values[self.range.clone()],
            _ => unreachable!("`read` checked the storage"),
        }
    }
}

/// Borrows a tensor's values.
pub(crate) fn read(tensor: &Tensor) -> Result<impl Deref<Target = [f32]>> {
    let (guard, layout) = tensor.storage_and_layout();
    if !matches!(&*guard, Storage::Cpu(CpuStorage::F32(_))) {
        return Err(unsupported());
    }
    Ok(Values { guard, range: range(layout)? })
}

/// Changes a tensor's values in place, for all of its clones. `change` must not read the same tensor.
pub(crate) fn write<R>(tensor: &Tensor, change: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
    struct Op<F, R>(Cell<Option<F>>, Cell<Option<R>>);

    impl<F: FnOnce(&mut [f32]) -> R, R> InplaceOp1 for Op<F, R> {
        fn name(&self) -> &'static str {
            "fused"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            let (CpuStorage::F32(values), range) = (storage, range(layout)?) else {
                return Err(unsupported());
            };
            self.1.set(self.0.take().map(|change| change(&mut values[range])));
            Ok(())
        }
    }

    let op = Op(Cell::new(Some(change)), Cell::new(None));
    tensor.inplace_op1(&op)?;
    op.1.into_inner().ok_or_else(unsupported)
}

/// A tensor for an op to overwrite whole.
pub(crate) fn unwritten(shape: impl Into<Shape>) -> Result<Tensor> {
    // SAFETY: each op writes all of its output before anything reads it. Zeroing it first would be a
    // second, single-threaded pass over every activation.
    unsafe { Tensor::empty(shape, DType::F32, &Device::Cpu) }
}

/// A new tensor, all of which `fill` writes.
pub(crate) fn output(shape: impl Into<Shape>, fill: impl FnOnce(&mut [f32])) -> Result<Tensor> {
    let tensor = unwritten(shape)?;
    write(&tensor, fill)?;
    Ok(tensor)
}
