//! Measuring a policy on held-out problems.

use progrs_core::{Group, Pipeline};
use progrs_model::{Request, Sampling};
use serde_json::{Value, json};

use crate::order::stream;
use crate::{Job, Monitor, Policy, Result};

/// The lines of `eval.jsonl` for the policy after `step`, one per benchmark.
pub(crate) fn during_training(
    job: &Job,
    policy: &Policy,
    pipeline: &Pipeline,
    step: usize,
    monitor: &dyn Monitor,
) -> Result<Vec<Value>> {
    let eval = &job.config.eval;
    let sampling = Sampling {
        temperature: eval.temperature as f32,
        top_p: eval.top_p as f32,
        min_new_tokens: 0,
        max_new_tokens: eval.max_new_tokens.unwrap_or(job.config.rollout.max_new_tokens),
        ..job.sampling()
    };
    let mut lines = Vec::new();
    for set in &job.benchmarks {
        let prompts = set
            .problems
            .iter()
            .map(|problem| job.prompter.prompt(&problem.problem))
            .collect::<Result<Vec<_>>>()?;
        let seeds = |index| {
            (0..eval.samples).map(|sample| stream(job.config.seed, "eval", &[index, sample])).collect()
        };
        let requests = prompts
            .iter()
            .enumerate()
            .map(|(index, prompt)| Request { prompt: &prompt.ids, seeds: seeds(index) });
        let completions = policy.sample(requests.collect(), sampling.clone(), monitor)?;
        let groups = set.problems.iter().zip(completions).map(|(problem, completions)| Group {
            columns: problem.columns.clone(),
            ..Group::new(
                &problem.problem,
                &problem.answer,
                completions.into_iter().map(|completion| completion.text),
            )
        });
        let verdicts: Vec<_> =
            pipeline.verify(&groups.collect::<Vec<_>>())?.into_iter().flatten().flatten().collect();
        let pass_at_1 =
            verdicts.iter().filter(|verdict| verdict.is_correct()).count() as f64 / verdicts.len() as f64;
        tracing::info!("step {step}: pass@1 on {} is {:.1}%", set.name, 100.0 * pass_at_1);
        lines.push(json!({ "step": step, "benchmark": set.name, "pass_at_1": pass_at_1 }));
    }
    Ok(lines)
}
