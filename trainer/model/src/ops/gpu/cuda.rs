//! The driver of a real GPU: candle's CUDA device, with our kernels, cuBLAS and graphs on its stream.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::cuda::cudarc::cublas::{self, CudaBlas};
use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaModule, CudaSlice, CudaStream, DevicePtr, DriverError,
    LaunchConfig, PushKernelArg, result, sys,
};
use candle_core::cuda::cudarc::nvrtc::Ptx;
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Result, Shape, Storage, Tensor, bail};

use super::driver::{Call, Driver, Graph, Grid, Launch};
use super::gemm::{Gemm, Matrix};
use crate::Card;

const KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));
/// What cuBLAS recommends for Hopper. With a workspace of its own it allocates nothing inside a graph.
const WORKSPACE_BYTES: usize = 32 << 20;

/// The GPUs that this process can see.
pub(crate) fn cards() -> std::result::Result<Vec<Card>, DriverError> {
    let count = match CudaContext::device_count() {
        Err(DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        count => count?,
    };
    let card = |ordinal| {
        let device = result::device::get(ordinal)?;
        let major = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
        // SAFETY: the driver gave us the device.
        let (memory, generation) =
            unsafe { (result::device::total_mem(device)?, result::device::get_attribute(device, major)?) };
        Ok(Card {
            ordinal: ordinal as usize,
            name: result::device::get_name(device)?,
            memory,
            generation: generation as usize,
        })
    };
    (0..count).map(card).collect()
}

pub(crate) struct Cuda {
    device: Device,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    functions: Mutex<HashMap<&'static str, CudaFunction>>,
    /// Two threads' products must not interleave in the workspace.
    blas: Mutex<(CudaBlas, CudaSlice<u8>)>,
}

impl Cuda {
    /// Each has a stream of its own, and all on one card take their memory from the same pool.
    pub fn open(ordinal: usize) -> Result<Self> {
        let device = Device::new_cuda_with_stream(ordinal)?;
        let stream = device.as_cuda_device()?.cuda_stream();
        let context = stream.context();
        let (blas, mut unlimited) = (CudaBlas::new(stream.clone()).w()?, u64::MAX);
        // SAFETY: a tensor is used only on the stream that made it, so none needs events, which could not be
        // recorded in a graph. The pool's attribute is a u64. The workspace lives as long as the handle.
        let workspace = unsafe {
            context.disable_event_tracking();
            // By default the pool gives its free memory back at every synchronisation.
            let pool = result::device::get_default_mem_pool(context.cu_device()).w()?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            result::mem_pool::set_attribute(pool, threshold, (&raw mut unlimited).cast()).w()?;
            let workspace = stream.alloc::<u8>(WORKSPACE_BYTES).w()?;
            let start = workspace.device_ptr(&stream).0 as *mut c_void;
            cublas::sys::cublasSetWorkspace_v2(*blas.handle(), start, WORKSPACE_BYTES).result().w()?;
            workspace
        };
        let module = context.load_module(Ptx::from_binary(KERNELS.into())).w()?;
        Ok(Self { device, stream, module, functions: Mutex::default(), blas: Mutex::new((blas, workspace)) })
    }

    /// Where a view's first value is.
    fn address(&self, tensor: &Tensor) -> Result<*mut c_void> {
        let (storage, layout) = tensor.storage_and_layout();
        let slice = match &*storage {
            Storage::Cuda(storage) if tensor.device().same_device(&self.device) => &storage.slice,
            _ => bail!("a kernel on {:?} was given a tensor on {:?}", self.device, tensor.device()),
        };
        let start = match slice {
            CudaStorageSlice::F32(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::BF16(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::U32(slice) => slice.device_ptr(&self.stream).0,
            _ => bail!("no kernel takes {:?}", tensor.dtype()),
        };
        Ok((start as usize + layout.start_offset() * tensor.dtype().size_in_bytes()) as *mut c_void)
    }

    fn function(&self, kernel: &'static str) -> Result<CudaFunction> {
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if !functions.contains_key(kernel) {
            functions.insert(kernel, self.module.load_function(kernel).w()?);
        }
        Ok(functions[kernel].clone())
    }

    fn launch(
        &self,
        &Launch { kernel, grid: Grid { blocks: [x, y], threads }, ref args }: &Launch,
    ) -> Result<()> {
        let words =
            args.iter().map(|arg| arg.words(|tensor| self.address(tensor))).collect::<Result<Vec<_>>>()?;
        let function = self.function(kernel)?;
        let mut builder = self.stream.launch_builder(&function);
        // The driver copies as many bytes from each address as the kernel's parameter has.
        for words in &words {
            builder.arg(words);
        }
        let config = LaunchConfig { grid_dim: (x, y, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: that is the contract of a `Launch`. Tensors are freed in stream order, so after the kernel.
        unsafe { builder.launch(config) }.w().map(drop)
    }

    fn gemm(&self, &Gemm { m, n, k, batch, ref a, ref b, ref c, beta }: &Gemm) -> Result<()> {
        use cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
        let operation = |x: &Matrix| {
            if x.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
        };
        let dtype = |x: &Matrix| {
            if x.tensor.dtype() == DType::BF16 { cudaDataType::CUDA_R_16BF } else { cudaDataType::CUDA_R_32F }
        };
        let (blas, alpha) = (self.blas.lock().unwrap_or_else(PoisonError::into_inner), 1f32);
        // SAFETY: `Gemm::new` took the sizes and strides from views, which lie within their tensors.
        unsafe {
            cublas::result::gemm_strided_batched_ex(
                *blas.0.handle(),
                operation(a),
                operation(b),
                m,
                n,
                k,
                (&raw const alpha).cast(),
                self.address(&a.tensor)?,
                dtype(a),
                a.leading,
                a.stride,
                self.address(&b.tensor)?,
                dtype(b),
                b.leading,
                b.stride,
                (&raw const beta).cast(),
                self.address(&c.tensor)?,
                dtype(c),
                c.leading,
                c.stride,
                batch,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }
        .w()
    }
}

impl Driver for Cuda {
    fn device(&self) -> &Device {
        &self.device
    }

    fn unwritten(&self, shape: Shape, dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a float, and the emulator's tests show that no kernel reads one before it is written.
        unsafe { Tensor::empty(shape, dtype, &self.device) }
    }

    fn upload(&self, values: &[u32], target: &Tensor) -> Result<()> {
        assert!(
            target.is_contiguous() && target.dtype() == DType::U32 && target.elem_count() == values.len()
        );
        self.stream.context().bind_to_thread().w()?;
        // SAFETY: the values fit. They are in pageable memory, which the driver has read when it returns.
        unsafe { result::memcpy_htod_async(self.address(target)? as u64, values, self.stream.cu_stream()) }
            .w()
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.stream.context().bind_to_thread().w()?;
        match call {
            Call::Launch(launch) => self.launch(launch),
            Call::Gemm(gemm) => self.gemm(gemm),
        }
    }

    fn capture(&self, calls: &[Call]) -> Result<Box<dyn Graph>> {
        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).w()?;
        let worked = calls.iter().try_for_each(|call| self.run(call));
        // The stream must leave capture even if the work failed.
        let graph = self
            .stream
            .end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        match worked.and(graph.w())? {
            Some(graph) => Ok(Box::new(Recorded(graph))),
            None => bail!("the driver recorded no graph"),
        }
    }
}

struct Recorded(CudaGraph);

// SAFETY: a graph may be used by any thread, as long as it is one at a time, which `&mut` ensures.
unsafe impl Send for Recorded {}

impl Graph for Recorded {
    fn replay(&mut self) -> Result<()> {
        self.0.launch().w()
    }
}
