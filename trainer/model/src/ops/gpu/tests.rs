//! The GPU's ops on the emulator.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::emulator::Emulator;
use super::*;
use crate::{Error, selftest};

#[test]
fn the_kernels_pass_the_self_test_in_either_order_of_threads() {
    for precision in [Precision::F32, Precision::Bf16] {
        let [first, second] = [false, true].map(Emulator::new);
        let first: Arc<dyn Ops> = Arc::new(Gpu::new(first, precision).blocking());
        let second: Arc<dyn Ops> = Arc::new(Gpu::new(second, precision));
        let cases = [&selftest::QUICK[..], &[selftest::UNUSUAL_HEADS]].concat();
        let checks = selftest::compare(&cases, [&first, &second], precision).unwrap();
        checks.iter().for_each(|check| eprintln!("{precision:?} {check}"));
        assert!(checks.iter().all(selftest::Check::passed));
    }
}

#[test]
fn decoding_goes_on_with_the_same_results_when_no_graph_can_be_captured() {
    let [first, mut second] = [false; 2].map(Emulator::new);
    second.has_graphs = false;
    let gpus = [first, second].map(|driver| Arc::new(Gpu::new(driver, Precision::Bf16)));
    let [first, second] = gpus.clone().map(|gpu| gpu as Arc<dyn Ops>);
    let cases: Vec<_> = selftest::QUICK.into_iter().filter(|case| case.0 == "sampling").collect();
    assert!(selftest::compare(&cases, [&first, &second], Precision::Bf16).unwrap()[0].passed());
    assert_eq!(gpus.map(|gpu| gpu.uses_graphs.load(Relaxed)), [true, false]);
}

#[test]
fn rounding_to_bf16_is_the_hosts() -> Result<()> {
    let driver = Emulator::new(false);
    let tails = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    let values = (0..=u32::from(u16::MAX)).flat_map(|high| tails.map(|low| f32::from_bits(high << 16 | low)));
    let x = Tensor::from_iter(values, &Device::Cpu)?;
    let ours = Gpu::new(driver, Precision::Bf16).operand(&x)?.to_vec1::<half::bf16>()?;
    for (ours, x) in ours.into_iter().zip(x.to_vec1::<f32>()?) {
        assert!(
            if x.is_nan() { ours.is_nan() } else { ours.to_bits() == half::bf16::from_f32(x).to_bits() },
            "{x}"
        );
    }
    Ok(())
}

#[test]
fn logits_that_are_not_finite_give_no_draw() -> Result<()> {
    let driver = Emulator::new(false);
    let (gpu, draws) = (Gpu::new(driver, Precision::F32), [Draws { bans_stops: true, uniforms: vec![0.5] }]);
    let sampling = Sampling {
        temperature: 1.0,
        top_p: 0.9,
        min_new_tokens: 0,
        max_new_tokens: 1,
        stop_ids: Vec::new(),
        batch_size: 1,
    };
    for logit in [0.5, f32::NAN, f32::INFINITY] {
        let drawn = gpu.draw(&Tensor::new(&[[0.0, logit, 1.0]], &Device::Cpu)?, &draws, &sampling)?;
        assert_eq!(drawn.is_some(), logit.is_finite());
    }
    Ok(())
}

#[test]
fn the_emulator_catches_a_wrong_launch() -> Result<()> {
    let driver = Emulator::new(false);
    let gpu = Gpu::new(driver, Precision::F32);
    let (long, short, grid) = (&gpu.new_f32(9)?, &gpu.new_f32(8)?, Grid::values(9));
    let fault = |launched: Result<()>| launched.unwrap_err().to_string();
    assert!(
        fault(launch!(gpu, convert, grid, long, 1.0, short))
            .starts_with("convert of f32 [9], f32 [8]: not so")
    );
    assert!(fault(launch!(gpu, convert, grid, short, 1, long)).contains("wrong type"));
    launch!(gpu, convert, grid, short, 1.0, long)
}

/// Plain ops, one of which is a little off, or fails with this code.
struct Faulty(Option<&'static str>);

impl Ops for Faulty {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn swiglu(&self, gate: &Tensor, up: &Tensor) -> Result<Tensor> {
        self.0.map_or_else(|| (gate.silu()? * up)? * 1.001, |code| candle_core::bail!("DriverError({code})"))
    }
}

#[test]
fn a_device_with_a_faulty_op_is_refused() {
    let refusal = |fault| {
        let ops: Arc<dyn Ops> = Arc::new(Faulty(fault));
        selftest::require([&ops, &ops], Precision::F32, &crate::Device::Cpu).unwrap_err()
    };
    let inexact = refusal(None).to_string();
    assert!(inexact.contains("fails the self-test, so it is not used (swiglu: error 1.0e-3"), "{inexact}");
    assert!(inexact.contains(", in h [") && inexact.contains("] for gate and up ["), "{inexact}");
    assert!(
        refusal(Some("CUDA_ERROR_ILLEGAL_ADDRESS"))
            .to_string()
            .contains("could not run `swiglu` for gate and up [50, 70]")
    );
    assert!(matches!(refusal(Some("CUDA_ERROR_OUT_OF_MEMORY")), Error::OutOfMemory));
}
