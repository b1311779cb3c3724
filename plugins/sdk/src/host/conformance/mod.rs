//! Tests that a component keeps the contract of its trait.

mod probes;
mod sample;

use std::slice::from_ref;

use progrs_core::{Context, Descriptor, Instance, Item, Kind, Params, Result};

pub use sample::{Output, Sample, run};

use super::adapter::BAD_OUTPUT;

const LARGE_BATCH: usize = 4096;

/// How many of the caller's samples are used as probes.
const MAX_GIVEN: usize = 64;

/// Sums in another order, and batched kernels, may round differently.
const ORDER_TOLERANCE: f64 = 1e-6;

/// How one check went.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// The component kept the contract.
    Passed,
    /// The check does not apply to this kind.
    Irrelevant,
    /// The component reported a failure on every sample, as it does here, so nothing was shown.
    Untested(String),
    /// What went wrong.
    Failed(String),
}

type Check = fn(&Trial, &Instance) -> Result<Finding>;

const CHECKS: [(&str, Check); 7] = [
    ("empty batch", |_, instance| run(instance, &[]).map(|_| Finding::Passed)),
    ("output ranges", Trial::ranges),
    ("large batch", Trial::large_batch),
    ("Unicode", Trial::unicode),
    ("extreme inputs", Trial::extremes),
    ("determinism", Trial::determinism),
    ("batch order", Trial::order),
];

/// Runs each check as the iterator is read. `component` should be from [`load_bare`](super::load_bare), and
/// isolated. `given` are samples from its own domain, which are used ahead of the built-in ones.
pub fn check(
    component: &Descriptor,
    params: &Params,
    given: &[Sample],
) -> Result<impl Iterator<Item = (&'static str, Finding)> + use<>> {
    let samples = given.iter().take(MAX_GIVEN).cloned().chain(probes::plain()).collect();
    let trial = Trial { component: component.clone(), params: params.clone(), samples };
    let instance = trial.build()?;
    Ok(CHECKS.into_iter().map(move |(name, check)| {
        (name, check(&trial, &instance).unwrap_or_else(|error| Finding::Failed(error.to_string())))
    }))
}

struct Trial {
    component: Descriptor,
    params: Params,
    samples: Vec<Sample>,
}

impl Trial {
    fn build(&self) -> Result<Instance> {
        (self.component.build)(&self.params, &Context::default())
    }

    fn is_centering(&self) -> bool {
        self.component.kind == Kind::Centering
    }

    /// Runs a batch, and refuses outputs that the pipeline would refuse.
    fn valid(&self, instance: &Instance, batch: &[Sample]) -> Result<Vec<Item<Output>>> {
        let outputs = run(instance, batch)?;
        let (low, high, range) =
            if self.is_centering() { (f64::MIN, f64::MAX, "finite") } else { (0.0, 1.0, "in [0, 1]") };
        for (sample, output) in batch.iter().zip(&outputs) {
            let fault = match output {
                Ok(Output::Numbers(numbers)) => {
                    numbers.iter().find(|n| !(low..=high).contains(*n)).map(|n| format!("{n} is not {range}"))
                }
                Err(message) if message.starts_with(BAD_OUTPUT) => Some(message.clone()),
                _ => None,
            };
            if let Some(fault) = fault {
                return Err(format!("on {}: {fault}", sample.name(instance)).into());
            }
        }
        Ok(outputs)
    }

    fn ranges(&self, instance: &Instance) -> Result<Finding> {
        Ok(passed_if_any(&self.valid(instance, &self.samples)?))
    }

    fn large_batch(&self, instance: &Instance) -> Result<Finding> {
        let batch: Vec<Sample> = self.samples.iter().cycle().take(LARGE_BATCH).cloned().collect();
        let (small, large) = (run(instance, &self.samples)?, self.valid(instance, &batch)?);
        if !self.is_centering() {
            let how = format!("in a batch of {LARGE_BATCH}");
            compare(instance, &batch, small.iter().cycle(), &large, ORDER_TOLERANCE, &how)?;
        }
        Ok(passed_if_any(&large))
    }

    fn unicode(&self, instance: &Instance) -> Result<Finding> {
        match self.component.kind {
            Kind::Verifier | Kind::Scorer => self.survives(instance, probes::unicode),
            Kind::Coherence | Kind::Centering => Ok(Finding::Irrelevant),
        }
    }

    fn extremes(&self, instance: &Instance) -> Result<Finding> {
        if !self.is_centering() {
            return self.survives(instance, probes::extremes);
        }
        for group in probes::degenerate_groups() {
            self.valid(instance, &group)
                .map_err(|error| format!("in a group of {} with one outcome, {error}", group.len()))?;
        }
        Ok(Finding::Passed)
    }

    /// A row that the component accepts must be accepted whatever the policy writes for it.
    fn survives(&self, instance: &Instance, vary: fn(&Sample) -> Vec<Sample>) -> Result<Finding> {
        let outputs = run(instance, &self.samples)?;
        let Some(accepted) = outputs.iter().position(Result::is_ok) else {
            return Ok(passed_if_any(&outputs));
        };
        for sample in vary(&self.samples[accepted]) {
            let alone = from_ref(&sample);
            run(instance, alone)
                .and_then(|mut outputs| Ok(outputs.remove(0)?))
                .map_err(|error| format!("on {}: {error}", sample.name(instance)))?;
            self.valid(instance, alone)?;
        }
        Ok(Finding::Passed)
    }

    fn determinism(&self, instance: &Instance) -> Result<Finding> {
        let first = run(instance, &self.samples)?;
        for (other, how) in [(instance, "in a second call"), (&self.build()?, "once built again")] {
            compare(instance, &self.samples, &first, &run(other, &self.samples)?, 0.0, how)?;
        }
        Ok(passed_if_any(&first))
    }

    fn order(&self, instance: &Instance) -> Result<Finding> {
        let first = run(instance, &self.samples)?;
        let reversed = run(instance, &self.samples.iter().rev().cloned().collect::<Vec<_>>())?;
        compare(
            instance,
            &self.samples,
            &first,
            reversed.iter().rev(),
            ORDER_TOLERANCE,
            "with the batch reversed",
        )?;
        if !self.is_centering() {
            let alone =
                self.samples.iter().map(|s| run(instance, from_ref(s))).collect::<Result<Vec<_>>>()?;
            compare(
                instance,
                &self.samples,
                &first,
                alone.iter().flatten(),
                ORDER_TOLERANCE,
                "in a batch of one",
            )?;
        }
        Ok(passed_if_any(&first))
    }
}

fn passed_if_any(outputs: &[Item<Output>]) -> Finding {
    match outputs.first() {
        Some(Err(message)) if outputs.iter().all(Result::is_err) => Finding::Untested(message.clone()),
        _ => Finding::Passed,
    }
}

fn compare<'a>(
    instance: &Instance,
    samples: &[Sample],
    first: impl IntoIterator<Item = &'a Item<Output>>,
    second: impl IntoIterator<Item = &'a Item<Output>>,
    tolerance: f64,
    how: &str,
) -> Result<()> {
    for (sample, (first, second)) in samples.iter().zip(first.into_iter().zip(second)) {
        let same = match (first, second) {
            (Ok(first), Ok(second)) => first.is_near(second, tolerance),
            _ => first.is_err() && second.is_err(),
        };
        if !same {
            let [first, second] =
                [first, second].map(|o| o.as_ref().map_or_else(String::clone, Output::to_string));
            return Err(
                format!("on {} it gave {first}, but {how} it gave {second}", sample.name(instance)).into()
            );
        }
    }
    Ok(())
}
