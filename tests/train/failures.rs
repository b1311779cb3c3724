//! A failing scorer, a diverging model and a full disk: none may cost a good checkpoint or pass unnoticed.

use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use progrs::engine::{self, Ending, Job, Silent};
use progrs::model::TensorFiles;
use progrs::scorers::Random;
use progrs::{Instance, Item, ProcessScorer, Rollout};

use super::{Project, files_in, number, numbers};
use crate::support::Output;

/// The `random` scorer, except that it fails on the first rollout of one call.
struct Faulty {
    calls: AtomicUsize,
    failing_call: usize,
}

impl ProcessScorer for Faulty {
    fn score(&self, rollouts: &[Rollout]) -> progrs::Result<Vec<Item<Vec<f64>>>> {
        let mut scores = Random::default().score(rollouts)?;
        if self.calls.fetch_add(1, Ordering::Relaxed) + 1 == self.failing_call {
            scores[0] = Err("out of order".into());
        }
        Ok(scores)
    }
}

/// Trains `run` through the library, with a scorer that fails in step 3.
fn train_with_faulty_scorer(project: &Project, sets: &[String]) -> engine::Result<Ending> {
    let setup = progrs::load(project.path("tiny.toml").to_str(), sets).unwrap();
    let scorer = Instance::Scorer(Box::new(Faulty { calls: AtomicUsize::new(0), failing_call: 3 }));
    let pipeline = || Ok(setup.pipeline()?.with("the faulty scorer".into(), scorer));
    engine::train(&Job::prepare(setup.config.clone())?, pipeline, &project.path("run"), &Silent)
}

#[test]
fn a_failed_reward_saves_the_run_and_stops_it() {
    let project = Project::new();
    let message = train_with_faulty_scorer(&project, &[]).unwrap_err().to_string();
    assert!(message.contains("the faulty scorer") && message.contains("out of order"), "{message}");
    assert!(project.log("run", "metrics").len() == 2 && !project.path("run/model").exists());

    assert!(project.attempt("run", &[]).succeeds().stderr.contains("resuming after step 2"));
    project.train("straight", &[]);
    project.assert_same_runs("run", "straight");
}

#[test]
fn a_failed_reward_can_instead_be_excluded_and_counted() {
    let project = Project::new();
    assert_eq!(
        train_with_faulty_scorer(&project, &["reward.on_error=exclude".into()]).unwrap(),
        Ending::Finished
    );
    let metrics = project.log("run", "metrics");
    assert_eq!(metrics.iter().map(|line| number(&line["excluded"])).collect::<Vec<_>>(), [0.0, 0.0, 1.0]);

    let groups = project.log("run", "rollouts").split_off(4);
    let advantages = groups.iter().flat_map(|group| group["advantages"].as_array().unwrap());
    let lengths = groups.iter().flat_map(|group| numbers(&group["tokens"]));
    let included: Vec<_> =
        advantages.zip(lengths).filter_map(|(a, length)| Some((a.as_f64()?, length))).collect();
    let tokens: f64 = included.iter().map(|(_, length)| length).sum();
    let loss: f64 = included.iter().map(|(advantage, length)| -advantage * length / tokens).sum();
    assert!(included.len() == 11 && (number(&metrics[2]["loss"]) - loss).abs() < 1e-12, "{}", metrics[2]);
}

#[test]
fn weights_that_are_not_finite_are_never_saved() {
    let project = Project::new();
    // Each update multiplies the matrices by −99. Without advantages, no loss or gradient shows it.
    let diverging = "train={ learning_rate = 1, weight_decay = 100, checkpoint_every = 1, steps = 40 }";
    let unnoticed = ["train.updates_per_batch=30", "reward.lambda_prm=0", "reward.verifier.pattern=never"];
    for (run, sets) in [("gradually", &[][..]), ("in-a-step", &unnoticed[..1]), ("unnoticed", &unnoticed[..])]
    {
        project.attempt(run, &[&[diverging], sets].concat()).fails_with(&["not finite"]);
        assert!(!project.path(run).join("model").exists());
        for name in
            files_in(&project.path(run)).into_keys().filter(|name| name.ends_with("weights.safetensors"))
        {
            let saved = TensorFiles::open(&[project.path(run).join(name)]).unwrap();
            for name in saved.names() {
                let tensor = saved.read(name, saved.shape(name).unwrap()).unwrap().flatten_all().unwrap();
                assert!(tensor.to_vec1::<f32>().unwrap().iter().all(|value| value.is_finite()), "{name}");
            }
        }
    }
}

/// A limit on the size of files stands in for the disk: the weights fit, and the optimiser's state does not.
#[test]
fn a_full_disk_leaves_the_last_checkpoint_usable() {
    let (project, more) = (Project::new(), ["train.steps=5"]);
    let finished = project.train("run", &[]);
    let limit_files = || {
        let limit = libc::rlimit { rlim_cur: 200_000, rlim_max: 200_000 };
        // SAFETY: both calls are plain system calls, and `limit` outlives the second.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor takes a lock.
    let output = unsafe { project.command("run", &more).pre_exec(limit_files).output() };
    Output::from(output.unwrap()).fails_with(&["optimizer.safetensors", "too large"]);
    assert!(files_in(&project.path("run/model")) == finished);

    assert!(project.attempt("run", &more).succeeds().stderr.contains("resuming after step 3"));
    project.train("straight", &more);
    project.assert_same_runs("run", "straight");
}

#[test]
fn an_unsupported_model_is_refused_by_name_before_anything_is_written() {
    let project = Project::new();
    project.edit_json("llama/config.json", |config| config["hidden_act"] = "gelu".into());
    project.attempt("run", &[]).fails_with(&["config.json", "gelu", "not supported"]);
    assert!(!project.path("run").exists());
}
