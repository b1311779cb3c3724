//! Where a model runs, and in which precision.

use std::fmt;

use progrs_model::{Decoder, Device, Matrices, ModelFiles, Precision, has_native_bf16};
use progrs_study::{Config, config};
use serde_json::json;

use crate::out_of_memory::Phase;
use crate::prm::{PrmParams, local_params};
use crate::{Error, Result};

/// A config's `device` and `precision`, with `auto` settled for this machine.
///
/// A GPU that the config names need not be there until a model is loaded, so that a job can be checked on one
/// machine and run on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The GPU's number; `None` for the CPU.
    pub gpu: Option<usize>,
    /// The precision of matrix products.
    pub precision: Precision,
    /// The key that chose the device.
    key: &'static str,
}

impl Placement {
    /// `key` is where `device` came from, for messages.
    pub fn new(key: &'static str, device: config::Device, precision: config::Precision) -> Self {
        let gpu = match device {
            config::Device::Auto => Device::may_have_gpu().then_some(0),
            config::Device::Cpu => None,
            config::Device::Cuda(number) => Some(number),
        };
        let precision = match precision {
            config::Precision::Bf16 => Precision::Bf16,
            config::Precision::Auto if gpu.is_some() || has_native_bf16() => Precision::Bf16,
            config::Precision::Auto | config::Precision::F32 => Precision::F32,
        };
        Self { gpu, precision, key }
    }

    /// The device, or why it cannot be had.
    pub fn device(self) -> Result<Device> {
        self.gpu.map_or(Ok(Device::Cpu), Device::cuda).map_err(|cause| self.refusal(&cause))
    }

    pub(crate) fn load(self, files: &ModelFiles, matrices: Matrices) -> Result<Decoder> {
        Decoder::load_on(files, &self.device()?, self.precision, matrices).map_err(|error| match error {
            progrs_model::Error::Device(_) => self.refusal(&error),
            error => Phase::Loading.blame(error),
        })
    }

    fn refusal(self, cause: &progrs_model::Error) -> Error {
        Error::Invalid(format!("{cause}; set {} to `cpu` to do without", self.key))
    }
}

/// The config with each `auto` precision as what it comes to, which is how a run stores it. With `on_gpu`, a device
/// of `auto` is taken for a GPU, as for a run that another machine will make.
pub fn settle_precision(config: &Config, on_gpu: bool) -> Result<Config> {
    let settled = |device, precision| {
        let device = if on_gpu && device == config::Device::Auto { config::Device::Cuda(0) } else { device };
        match Placement::new("", device, precision).precision {
            Precision::F32 => config::Precision::F32,
            Precision::Bf16 => config::Precision::Bf16,
        }
    };
    let mut config = config.clone();
    config.model.precision = settled(config.model.device, config.model.precision);
    if let Some(PrmParams { device, precision, .. }) = local_params(&config.reward)? {
        config.reward.scorer.params.insert("precision".into(), json!(settled(device, precision)));
    }
    Ok(config)
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device =
            self.device().map_or_else(|_| "a GPU that is not here".into(), |device| device.to_string());
        write!(f, "{} on {device}", self.precision)
    }
}
