//! Dividing this machine among a study's runs.

use std::num::NonZero;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::plan::Plan;

/// The memory estimate leaves out the allocator's slack and the program itself.
const MEMORY_MARGIN: f64 = 1.25;

/// The place of one run at a time.
pub struct Slot {
    /// The variables that confine a run to it.
    pub environment: Vec<(&'static str, String)>,
}

/// One for each run that is made at the same time, of `runs` in all. Separate runs use cores better than one run's
/// threads do, and a run's results do not depend on its threads.
pub fn divide(plan: &Plan, runs: usize, jobs: Option<NonZero<usize>>) -> Vec<Slot> {
    let cores = rayon::current_num_threads();
    let fitting = || (available_memory() as f64 / (MEMORY_MARGIN * plan.memory as f64)) as usize;
    let count = jobs.map_or_else(|| cores.min(fitting()), NonZero::get).clamp(1, runs.max(1));
    let threads = |slot| (cores / count + usize::from(slot < cores % count)).max(1);
    (0..count)
        .map(|slot| Slot { environment: vec![("RAYON_NUM_THREADS", threads(slot).to_string())] })
        .collect()
}

fn available_memory() -> u64 {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()));
    // A container's own figure for free memory leaves out the file cache, which it can have back.
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container.unwrap_or(u64::MAX))
}
