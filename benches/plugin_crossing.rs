//! What it costs to cross into a plugin: `cargo bench --bench plugin_crossing`.
//!
//! One component that does next to nothing is called linked, in process and isolated, in turns. The cost of
//! crossing is the difference between the medians.

use std::hint::black_box;
use std::time::{Duration, Instant};

use progrs::sdk::host::{self, Options};
use progrs::{Columns, Context, Descriptor, Instance, Kind, Params, Result, Rollout, split_steps};
use serde_json::json;

const BATCH: usize = 256;
const GROUP: usize = 8;
const ROUNDS: usize = 300;

/// The most that crossing may cost per rollout, in microseconds: in process, and isolated.
const TARGETS: [f64; 2] = [1.0, 50.0];

fn call(instance: &Instance, rollouts: &[Rollout]) -> Result<usize> {
    let scores = [0.9, 0.123456789012345, 0.8, 0.7, 0.987654321098765, 0.5, 0.3, 0.6];
    Ok(match instance {
        Instance::Verifier(verifier) => black_box(verifier.verify(rollouts)?).len(),
        Instance::Scorer(scorer) => black_box(scorer.score(rollouts)?).len(),
        Instance::Coherence(policy) => black_box(policy.aggregate(&[&scores[..]; BATCH])?).len(),
        // A centering is called once per group.
        Instance::Centering(centering) => {
            let group = |_| Ok(black_box(centering.center(&scores, &[false; GROUP])?).len());
            (0..BATCH / GROUP).map(group).sum::<Result<usize>>()?
        }
    })
}

/// The median time per rollout of each instance, in microseconds.
fn medians(instances: &[Instance], rollouts: &[Rollout]) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); instances.len()];
    for _ in 0..ROUNDS {
        for (instance, times) in instances.iter().zip(&mut times) {
            let start = Instant::now();
            assert_eq!(call(instance, rollouts)?, BATCH);
            times.push(start.elapsed());
        }
    }
    let median =
        |mut times: Vec<Duration>| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e6 / BATCH as f64;
    Ok(times.into_iter().map(median).collect())
}

fn main() -> Result<()> {
    host::serve_if_child();
    let library =
        std::env::current_exe()?.with_file_name(format!("libtestbed{}", std::env::consts::DLL_SUFFIX));
    let load = |isolated| {
        host::load(
            &library,
            &Options { isolated, deadline: Some(Duration::from_secs(60)), ..Options::default() },
        )
    };
    let hosts = [testbed::components(), load(false)?.components, load(true)?.components];

    let step = "Multiplying both sides by $\\frac{3}{4}$ and collecting the terms in $x$ gives $12x - 7 = 41$, so we go on with that.";
    let completions: Vec<String> =
        (0..BATCH).map(|index| format!("{step} ({index})\n\n").repeat(8)).collect();
    let steps: Vec<Vec<&str>> = completions.iter().map(|text| split_steps(text, "\n\n")).collect();
    let row = |id| Columns::from_iter([("id".into(), json!(id)), ("numbers".into(), json!([3, 5, 2]))]);
    let rows: Vec<Columns> = (0..BATCH / GROUP).map(row).collect();
    let rollout = |i: usize| Rollout {
        steps: &steps[i],
        columns: &rows[i / GROUP],
        ..Rollout::new(step, "4", &completions[i])
    };
    let rollouts: Vec<Rollout> = (0..BATCH).map(rollout).collect();

    println!("µs a rollout, in batches of {BATCH} completions of {} bytes and 8 steps", completions[0].len());
    println!("{:<10} {:>8} {:>12} {:>10}", "", "linked", "+ in process", "+ isolated");
    let mut missed = false;
    for kind in Kind::ALL {
        let build = |components: &Vec<Descriptor>| {
            let component = components
                .iter()
                .find(|c| c.kind == kind && c.name == "rust-faulty")
                .ok_or("no component")?;
            (component.build)(&Params::new(), &Context::default())
        };
        let times = medians(&hosts.iter().map(build).collect::<Result<Vec<_>>>()?, &rollouts)?;
        let costs = [times[1] - times[0], times[2] - times[0]];
        println!("{kind:<10} {:>8.3} {:>12.3} {:>10.2}", times[0], costs[0], costs[1]);
        missed |= costs.iter().zip(TARGETS).any(|(&cost, target)| cost >= target);
    }
    if missed { Err(format!("a cost is above its target of {TARGETS:?} µs").into()) } else { Ok(()) }
}
