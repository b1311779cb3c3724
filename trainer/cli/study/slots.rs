//! Dividing this machine among a study's runs.

use std::num::NonZero;

use progrs::engine;
use progrs::model::Device;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::plan::Plan;

/// The memory estimate leaves out the allocator's slack and the program itself.
const MEMORY_MARGIN: f64 = 1.25;

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// The place of one run at a time.
pub struct Slot {
    /// The variables that confine a run to it.
    pub environment: Vec<(&'static str, String)>,
}

/// One for each run that is made at the same time, of `runs` in all. Separate runs use cores better than one run's
/// threads do, and a run's results do not depend on its threads.
pub fn divide(plan: &Plan, runs: usize, jobs: Option<NonZero<usize>>) -> engine::Result<Vec<Slot>> {
    if runs == 0 {
        return Ok(Vec::new());
    }
    plan.placements.iter().try_for_each(|placement| placement.device().map(drop))?;
    let cores = rayon::current_num_threads();
    let gpus_per_run =
        plan.placements.iter().filter_map(|placement| placement.gpu).max().map(|last| last + 1);
    let gpu_sets = gpus_per_run.map_or(Vec::new(), |count| {
        visible_gpus().chunks_exact(count).map(|names| names.join(",")).collect()
    });
    let fitting = || match gpu_sets.len() {
        0 => cores.min((available_memory() as f64 / (MEMORY_MARGIN * plan.memory as f64)) as usize),
        sets => sets,
    };
    Ok(share(jobs.map_or_else(fitting, NonZero::get).clamp(1, runs), cores, &gpu_sets))
}

fn share(count: usize, cores: usize, gpu_sets: &[String]) -> Vec<Slot> {
    let slot = |index| {
        let threads = (cores / count + usize::from(index < cores % count)).max(1);
        let gpus = gpu_sets.iter().cycle().nth(index).map(|set| (VISIBLE, set.clone()));
        Slot { environment: [("RAYON_NUM_THREADS", threads.to_string())].into_iter().chain(gpus).collect() }
    };
    (0..count).map(slot).collect()
}

/// The usable GPUs, as [`VISIBLE`] names them.
fn visible_gpus() -> Vec<String> {
    let chosen = std::env::var(VISIBLE).unwrap_or_default();
    let name = |ordinal: usize| match chosen.split(',').nth(ordinal).filter(|name| !name.is_empty()) {
        Some(name) => name.trim().into(),
        None => ordinal.to_string(),
    };
    (0..).take_while(|&ordinal| Device::cuda(ordinal).is_ok()).map(name).collect()
}

fn available_memory() -> u64 {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()));
    // A container's own figure for free memory leaves out the file cache, which it can have back.
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container.unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_core_is_given_out_and_gpus_go_round() {
        let values = |count, cores, sets: &[String]| -> Vec<String> {
            let join =
                |slot: super::Slot| Vec::from_iter(slot.environment.into_iter().map(|(_, v)| v)).join(" on ");
            super::share(count, cores, sets).into_iter().map(join).collect()
        };
        assert_eq!(values(3, 8, &[]), ["3", "3", "2"]);
        assert_eq!(values(3, 2, &["0,1".into(), "2,3".into()]), ["1 on 0,1", "1 on 2,3", "1 on 0,1"]);
    }
}
