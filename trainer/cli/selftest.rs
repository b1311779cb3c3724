//! `progrs selftest`

use std::io::Write;

use anyhow::ensure;
use progrs::engine::Placement;
use progrs::model::{Device, Precision, selftest};
use progrs::study::config;

/// Compare each op, sampling and whole training steps on a device with the CPU. Nothing is downloaded.
#[derive(clap::Args)]
pub struct Args {
    /// auto, cpu, cuda, or one GPU such as cuda:1
    #[arg(long, default_value = "auto")]
    device: config::Device,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let device = Placement::new("--device", self.device, config::Precision::Auto).device()?;
        match device {
            Device::Cpu => {
                tracing::info!("no GPU is tested, only {device}")
            }
            Device::Cuda(_) => tracing::info!("holding {device} against the CPU"),
        }
        let (mut report, mut failed) = (String::new(), 0);
        for precision in [Precision::F32, Precision::Bf16] {
            for check in selftest::run(&device, precision)? {
                failed += usize::from(!check.passed());
                report +=
                    &format!("{:6} {precision:4} {check}\n", if check.passed() { "ok" } else { "FAILED" });
            }
        }
        let written = crate::terminal::output()?.write_all(report.as_bytes());
        ensure!(failed == 0, "{device} failed {failed} checks");
        Ok(written?)
    }
}
