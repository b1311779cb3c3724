//! Trains with a verifier that lives in your own program.
//!
//! ```sh
//! cargo run --release --example own_verifier -- train.steps=5
//! ```
//!
//! The arguments are `KEY=VALUE` changes to the quickstart.

use std::path::Path;

use progrs::engine::{Event, Job, Monitor, train};
use progrs::{Component, Context, Item, NoParams, Outcome, OutcomeVerifier, Result, Rollout, Verdict};

/// Accepts the right answer only if the last calculation arrived at it.
struct ShowsItsWork;

impl OutcomeVerifier for ShowsItsWork {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        let judge = |rollout: &Rollout| match rollout.steps {
            [.., calculation, last] if last.starts_with("Answer:") => {
                let ends_in_gold = |step: &str| step.split_whitespace().next_back() == Some(rollout.answer);
                Verdict::from(ends_in_gold(calculation) && ends_in_gold(last))
            }
            _ => Verdict::new(Outcome::NoAnswer, "it does not end in a calculation and an answer"),
        };
        Ok(rollouts.iter().map(|rollout| Ok(judge(rollout))).collect())
    }
}

impl Component for ShowsItsWork {
    const NAME: &'static str = "shows-its-work";
    const SUMMARY: &'static str = "The right answer, reached by the last calculation";
    type Params = NoParams;

    fn build(_: NoParams, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

progrs::register!(verifier: ShowsItsWork);

struct PrintAccuracy;

impl Monitor for PrintAccuracy {
    fn observe(&self, event: Event) {
        if let Event::Step(metrics) = event {
            println!("step {}: accuracy {:.2}", metrics.step, metrics.accuracy.unwrap_or(f64::NAN));
        }
    }
}

fn main() -> Result<()> {
    let mut sets = vec!["reward.verifier.type=shows-its-work".to_owned()];
    sets.extend(std::env::args().skip(1));
    let dir = Path::new("runs/own-verifier");
    let setup = progrs::load_for(dir, Some("quickstart"), &sets)?;
    let job = Job::prepare(setup.config.clone())?;
    let ending = train(&job, || setup.pipeline(), dir, &PrintAccuracy)?;
    println!("{ending:?}");
    Ok(())
}
