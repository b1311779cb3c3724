//! No setting that a study would vary may be accepted and then ignored.

use std::collections::BTreeMap;

use super::{Files, Project};

/// Several large updates, so that clipping has something to do, and rollouts of different lengths.
const BASE: [&str; 6] = [
    "train.updates_per_batch=3",
    "train.learning_rate=0.01",
    "train.steps=2",
    "rollout.stop=['t']",
    "rollout.group_size=3",
    "rollout.prompts_per_step=4",
];

/// Checks that `base`, and `base` with each one of `changes`, all give different weights.
fn assert_each_matters(base: &[&str], changes: &[&str]) {
    let (project, mut seen) = (Project::new(), BTreeMap::<Files, &str>::new());
    for (index, change) in ["seed=0"].iter().chain(changes).enumerate() {
        let mut weights = project.train(&format!("run{index}"), &[&BASE[..], base, &[change]].concat());
        weights.retain(|name, _| name.extension().is_some_and(|extension| extension == "safetensors"));
        if let Some(twin) = seen.insert(weights, change) {
            panic!("{change} gives the same weights as {twin}");
        }
    }
}

#[test]
fn each_reward_key_changes_the_weights() {
    let changes = [
        "reward.lambda_prm=0",
        "reward.lambda_prm=1",
        "reward.step_separator=' '",
        "reward.advantage=centered",
        "reward.verifier.pattern=never",
        "reward.coherence.alpha_coh=0",
        "reward.coherence.lambda_var=1",
        "reward.coherence.windows=[2]",
        "reward.coherence.type=min",
        "reward.coherence.type=product",
        "reward.coherence.type=last",
        "reward.centering.type=none",
        "reward.centering.type=per-outcome",
        "reward.centering.type=correct-zscore",
    ];
    assert_each_matters(&["rollout.group_size=6"], &changes);
}

#[test]
fn each_loss_and_optimiser_key_changes_the_weights() {
    let changes = [
        "loss.clip_low=0.1",
        "loss.clip_high=0.2",
        "loss.average=sequence",
        "loss.average=constant",
        "loss.kl_weight=0.1",
        "train.learning_rate=0.02",
        "train.schedule=linear",
        "train.schedule=cosine",
        "train.warmup_steps=2",
        "train.weight_decay=0.1",
        "train.betas=[0.5, 0.999]",
        "train.betas=[0.9, 0.9]",
        "train.epsilon=1e-4",
        "train.max_grad_norm=0.01",
        "train.updates_per_batch=2",
        "model.precision=bf16",
    ];
    assert_each_matters(&["train.steps=3"], &changes);
}

#[test]
fn each_rollout_and_prompt_key_changes_the_weights() {
    let changes = [
        "seed=1",
        "data.shuffle=false",
        "prompt.chat=false",
        "prompt.system=Hello",
        "prompt.template='Q: {problem}'",
        "rollout.prompts_per_step=3",
        "rollout.group_size=4",
        "rollout.max_new_tokens=19",
        "rollout.min_new_tokens=15",
        "rollout.max_prompt_tokens=25",
        "rollout.temperature=0.6",
        "rollout.top_p=0.9",
        "rollout.stop=[]",
        "rollout.resample_rounds=2",
        "rollout.length_penalty=true",
    ];
    assert_each_matters(&[], &changes);
}

#[test]
fn each_lora_key_changes_the_weights() {
    assert_each_matters(&["lora.rank=2"], &["lora.rank=3", "lora.alpha=1", "lora.targets=['v_proj']"]);
}

#[test]
fn a_misspelt_key_is_refused_before_anything_is_written() {
    let project = Project::new();
    project.attempt("run", &["reward.coherence.alpha_co=0"]).fails_with(&["alpha_co", "alpha_coh"]);
    project.attempt("run", &["loss.kl_wieght=0.1"]).fails_with(&["kl_wieght", "kl_weight"]);
    assert!(!project.path("run").exists());
}
