//! Runs the four stages, and trusts none of them.

use std::any::type_name;

use crate::advantage::OutcomeAdvantage;
use crate::centering::IncorrectMean;
use crate::coherence::Windowed;
use crate::{
    Advantage, Assessment, Centering, CoherencePolicy, ConfigError, Error, Failure, Group, Instance, Item,
    OnError, OutcomeVerifier, ProcessScorer, RewardConfig, Rollout, Scored, ScoredGroup, Verdict,
    split_steps,
};

/// Why a pipeline could not be built or run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum PipelineError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{component} could not be built: {cause}")]
    Build { component: String, cause: Error },
    #[error("{component} failed: {cause}")]
    Call { component: String, cause: Error },
    /// `group` and `rollout` are indices from 0; the message counts from 1.
    #[error("{} failed on rollout {} of the problem {problem:?}: {}", failure.component, rollout + 1, failure.message)]
    Rollout { failure: Failure, group: usize, rollout: usize, problem: String },
    #[error("{found} {what} were given for {expected} rollouts")]
    Length { what: &'static str, found: usize, expected: usize, group: usize },
}

/// A component, and what errors call it.
struct Stage<T: ?Sized> {
    label: String,
    inner: Box<T>,
}

impl<T: ?Sized> Stage<T> {
    /// Calls the component, which owes `expected` results.
    fn call<R>(
        &self,
        expected: usize,
        call: impl FnOnce(&T) -> Result<Vec<R>, Error>,
    ) -> Result<Vec<R>, PipelineError> {
        if expected == 0 {
            return Ok(Vec::new());
        }
        match call(&self.inner) {
            Ok(results) if results.len() == expected => Ok(results),
            Ok(results) => {
                Err(self.fault(format!("it returned {} results for {expected} rollouts", results.len())))
            }
            Err(cause) => Err(self.fault(cause)),
        }
    }

    fn fault(&self, cause: impl Into<Error>) -> PipelineError {
        PipelineError::Call { component: self.label.clone(), cause: cause.into() }
    }

    fn blame<R>(&self, item: Item<R>) -> Result<R, Failure> {
        item.map_err(|message| Failure { component: self.label.clone(), message })
    }
}

/// A verifier, an optional scorer, a coherence policy and a centering, composed into advantages.
///
/// ```
/// use progrs_core::{Group, Pipeline, scorers::Arithmetic, verifiers::Math};
///
/// let pipeline = Pipeline::new(Math::default()).scorer(Arithmetic::default());
/// let group = Group::new("2 + 3 + 4", "9", [
///     "2 + 3 = 5\n\n5 + 4 = 9\n\nAnswer: 9",
///     "2 + 3 = 5\n\n5 + 4 = 8\n\nAnswer: 8",
///     "2 + 3 = 6\n\n6 + 4 = 11\n\nAnswer: 11",
/// ]);
/// let a = pipeline.score(&group)?.advantages();
/// assert!(a[0] > a[1] && a[1] > a[2]);
/// # Ok::<(), progrs_core::PipelineError>(())
/// ```
pub struct Pipeline {
    verifier: Stage<dyn OutcomeVerifier>,
    scorer: Option<Stage<dyn ProcessScorer>>,
    coherence: Stage<dyn CoherencePolicy>,
    centering: Stage<dyn Centering>,
    lambda_prm: f64,
    step_separator: String,
    open_think: bool,
    advantage: OutcomeAdvantage,
    on_error: OnError,
}

impl Pipeline {
    /// An outcome-only pipeline with the default settings. Add a [`scorer`](Self::scorer) for PROGRS.
    pub fn new<V: OutcomeVerifier + 'static>(verifier: V) -> Self {
        Self::labelled(label::<V>(), Box::new(verifier))
    }

    pub(crate) fn labelled(name: String, verifier: Box<dyn OutcomeVerifier>) -> Self {
        let RewardConfig { lambda_prm, step_separator, open_think, advantage, on_error, .. } =
            RewardConfig::default();
        Self {
            verifier: Stage { label: name, inner: verifier },
            scorer: None,
            coherence: Stage { label: label::<Windowed>(), inner: Box::new(Windowed::default()) },
            centering: Stage { label: label::<IncorrectMean>(), inner: Box::new(IncorrectMean) },
            lambda_prm,
            step_separator,
            open_think,
            advantage,
            on_error,
        }
    }

    /// Replaces the stage of the instance's kind. Errors will call it `label`.
    pub fn with(mut self, label: String, instance: Instance) -> Self {
        match instance {
            Instance::Verifier(inner) => self.verifier = Stage { label, inner },
            Instance::Scorer(inner) => self.scorer = Some(Stage { label, inner }),
            Instance::Coherence(inner) => self.coherence = Stage { label, inner },
            Instance::Centering(inner) => self.centering = Stage { label, inner },
        }
        self
    }

    /// Sets the scorer.
    pub fn scorer<S: ProcessScorer + 'static>(self, scorer: S) -> Self {
        self.with(label::<S>(), Instance::Scorer(Box::new(scorer)))
    }

    /// Replaces the default [`Windowed`].
    pub fn coherence<C: CoherencePolicy + 'static>(self, coherence: C) -> Self {
        self.with(label::<C>(), Instance::Coherence(Box::new(coherence)))
    }

    /// Replaces the default [`IncorrectMean`].
    pub fn centering<C: Centering + 'static>(self, centering: C) -> Self {
        self.with(label::<C>(), Instance::Centering(Box::new(centering)))
    }

    /// Sets the weight of S̃ in the advantage.
    pub fn lambda_prm(self, lambda_prm: f64) -> Self {
        Self { lambda_prm, ..self }
    }

    /// Sets the text between two steps.
    pub fn step_separator(self, separator: &str) -> Self {
        Self { step_separator: separator.into(), ..self }
    }

    /// Treats every group as if it had [`open_think`](Group::open_think).
    pub fn open_think(self, open_think: bool) -> Self {
        Self { open_think, ..self }
    }

    /// Sets how outcomes become A_outcome.
    pub fn advantage(self, advantage: OutcomeAdvantage) -> Self {
        Self { advantage, ..self }
    }

    /// Sets what a failure on one rollout does.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// The whole method for one group.
    pub fn score(&self, group: &Group) -> Result<ScoredGroup, PipelineError> {
        Ok(self.score_all(std::slice::from_ref(group))?.remove(0))
    }

    /// The whole method for many groups, with one call each to the verifier and the scorer.
    pub fn score_all(&self, groups: &[Group]) -> Result<Vec<ScoredGroup>, PipelineError> {
        let finish = |(group, assessments): (&Group, Vec<Result<Assessment, Failure>>)| {
            let (mut correct, mut process, mut penalties) = (Vec::new(), Vec::new(), Vec::new());
            for (index, assessment) in assessments.iter().enumerate() {
                if let Ok(assessment) = assessment {
                    correct.push(assessment.verdict.is_correct());
                    process.push(assessment.process);
                    penalties.extend(group.penalties.get(index));
                }
            }
            let mut advantages = self.advantages(&correct, &process, &penalties)?.into_iter();
            let mut join =
                |assessment| Scored { assessment, advantage: advantages.next().expect("one each") };
            Ok(ScoredGroup { rollouts: assessments.into_iter().map(|a| a.map(&mut join)).collect() })
        };
        groups.iter().zip(self.assess(groups)?).map(finish).collect()
    }

    /// The scorer's count of [overlong](ProcessScorer::overlong) rollouts.
    pub fn overlong(&self) -> usize {
        self.scorer.as_ref().map_or(0, |scorer| scorer.inner.overlong())
    }

    /// The verdicts alone, by group.
    pub fn verify(&self, groups: &[Group]) -> Result<Vec<Vec<Result<Verdict, Failure>>>, PipelineError> {
        self.per_rollout(groups, |rollouts| self.verdicts(groups, rollouts))
    }

    /// The first half of the method: r and S of every rollout, by group. It does not matter here whether a
    /// group is whole.
    pub fn assess(&self, groups: &[Group]) -> Result<Vec<Vec<Result<Assessment, Failure>>>, PipelineError> {
        self.per_rollout(groups, |rollouts| {
            let verdicts = self.verdicts(groups, rollouts)?;
            let step_scores = self.step_scores(rollouts)?;
            let scored: Vec<&[f64]> =
                step_scores.iter().flatten().map(|p| &p[..]).filter(|p| !p.is_empty()).collect();
            let mut process = self.coherence.call(scored.len(), |c| c.aggregate(&scored))?.into_iter();
            let mut assess = |rollout: &Rollout,
                              verdict: Result<Verdict, Failure>,
                              step_scores: Result<_, Failure>| {
                let step_scores: Vec<f64> = step_scores?;
                let process = if step_scores.is_empty() { 0.0 } else { process.next().expect("one each") };
                Ok(Assessment {
                    verdict: verdict?,
                    steps: rollout.steps.iter().map(|&step| step.into()).collect(),
                    step_scores,
                    process: self.coherence.blame(in_unit_range(process))?,
                })
            };
            Ok(rollouts.iter().zip(verdicts).zip(step_scores).map(|((r, v), p)| assess(r, v, p)).collect())
        })
    }

    /// The second half of the method: the advantages of one whole group. `penalties` may be empty.
    pub fn advantages(
        &self,
        correct: &[bool],
        process: &[f64],
        penalties: &[f64],
    ) -> Result<Vec<Advantage>, PipelineError> {
        one_each("process scores", Some(process.len()), correct.len(), 0)?;
        one_each("penalties", Some(penalties.len()).filter(|&n| n > 0), correct.len(), 0)?;
        let centered = self.centering.call(correct.len(), |c| c.center(process, correct))?;
        if let Some(index) = centered.iter().position(|s| !s.is_finite()) {
            return Err(self.centering.fault(format!(
                "it returned {} for rollout {}",
                centered[index],
                index + 1
            )));
        }
        let reward = |(index, &right): (usize, &bool)| {
            f64::from(u8::from(right)) + penalties.get(index).unwrap_or(&0.0)
        };
        let rewards: Vec<f64> = correct.iter().enumerate().map(reward).collect();
        let combine = |(outcome, centered)| Advantage {
            centered,
            outcome,
            total: outcome + self.lambda_prm * centered,
        };
        Ok(self.advantage.of(&rewards).into_iter().zip(centered).map(combine).collect())
    }

    /// `rollouts` are those of `groups`, in order.
    fn verdicts(
        &self,
        groups: &[Group],
        rollouts: &[Rollout],
    ) -> Result<Vec<Result<Verdict, Failure>>, PipelineError> {
        let reopen = |group: &Group, completion: &str| {
            let is_unclosed = (self.open_think || group.open_think) && !completion.contains("</think>");
            is_unclosed.then(|| format!("<think>{completion}"))
        };
        let reopened: Vec<_> = groups
            .iter()
            .flat_map(|group| group.completions.iter().map(|text| reopen(group, text)))
            .collect();
        let shown = rollouts.iter().zip(&reopened).map(|(&rollout, reopened)| Rollout {
            completion: reopened.as_deref().unwrap_or(rollout.completion),
            ..rollout
        });
        let verdicts = self.verifier.call(rollouts.len(), |v| v.verify(&Vec::from_iter(shown)))?;
        Ok(verdicts.into_iter().map(|item| self.verifier.blame(item)).collect())
    }

    /// The scorer alone, on rollouts that are already cut into steps. `on_error` is left to the caller.
    pub fn step_scores(&self, rollouts: &[Rollout]) -> Result<Vec<Result<Vec<f64>, Failure>>, PipelineError> {
        let Some(scorer) = &self.scorer else { return Ok(vec![Ok(Vec::new()); rollouts.len()]) };
        let check = |scores: Vec<f64>| scores.into_iter().map(in_unit_range).collect();
        let items = scorer.call(rollouts.len(), |s| s.score(rollouts))?;
        Ok(items.into_iter().map(|item| scorer.blame(item.and_then(check))).collect())
    }

    /// Runs `stage` on the rollouts of all groups at once, regroups its results and applies `on_error`.
    fn per_rollout<T>(
        &self,
        groups: &[Group],
        stage: impl FnOnce(&[Rollout]) -> Result<Vec<Result<T, Failure>>, PipelineError>,
    ) -> Result<Vec<Vec<Result<T, Failure>>>, PipelineError> {
        let completions = groups.iter().flat_map(|group| &group.completions);
        let steps: Vec<Vec<&str>> = completions.map(|text| split_steps(text, &self.step_separator)).collect();
        let mut rollouts = Vec::with_capacity(steps.len());
        for (at, Group { problem, answer, completions, cut_off, scores, penalties, columns, .. }) in
            groups.iter().enumerate()
        {
            one_each("lists of scores", scores.as_ref().map(Vec::len), completions.len(), at)?;
            one_each("penalties", Some(penalties.len()).filter(|&n| n > 0), completions.len(), at)?;
            one_each("cut-off marks", Some(cut_off.len()).filter(|&n| n > 0), completions.len(), at)?;
            for (index, completion) in completions.iter().enumerate() {
                let (steps, recorded) = (&steps[rollouts.len()], scores.as_ref().map(|s| &s[index][..]));
                let cut_off = cut_off.get(index) == Some(&true);
                rollouts.push(Rollout { problem, answer, completion, cut_off, steps, recorded, columns });
            }
        }
        let mut results = stage(&rollouts)?.into_iter();
        let regroup = |(at, group): (usize, &Group)| {
            let apply = |(rollout, result)| match (result, self.on_error) {
                (Err(failure), OnError::Stop) => {
                    let problem = group.problem.chars().take(80).collect();
                    Err(PipelineError::Rollout { failure, group: at, rollout, problem })
                }
                (result, _) => Ok(result),
            };
            results.by_ref().take(group.completions.len()).enumerate().map(apply).collect()
        };
        groups.iter().enumerate().map(regroup).collect()
    }
}

fn label<T>() -> String {
    format!("`{}`", type_name::<T>())
}

fn in_unit_range(score: f64) -> Item<f64> {
    if (0.0..=1.0).contains(&score) { Ok(score) } else { Err(format!("the score {score} is not in [0, 1]")) }
}

fn one_each(
    what: &'static str,
    found: Option<usize>,
    expected: usize,
    group: usize,
) -> Result<(), PipelineError> {
    match found {
        Some(found) if found != expected => Err(PipelineError::Length { what, found, expected, group }),
        _ => Ok(()),
    }
}
