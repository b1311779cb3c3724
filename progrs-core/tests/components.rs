//! Components from outside: registering them, and what the pipeline does when they misbehave.
#![cfg(feature = "builtin")]

use progrs_core::scorers::Recorded;
use progrs_core::{
    Centering, CoherencePolicy, Component, ComponentConfig, Context, Descriptor, Group, Item, Kind, NoParams,
    OnError, OutcomeVerifier, Pipeline, PipelineError, ProcessScorer, Registry, Result, RewardConfig,
    Rollout, Verdict, register,
};

/// Takes `yes` as right, and breaks on `crash`.
struct Fragile;

impl OutcomeVerifier for Fragile {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        let judge = |rollout: &Rollout| match rollout.completion {
            "crash" => Err("it broke".into()),
            text => Ok((text == "yes").into()),
        };
        Ok(rollouts.iter().map(judge).collect())
    }
}

impl Component for Fragile {
    const NAME: &str = "fragile";
    const SUMMARY: &str = "";
    type Params = NoParams;

    fn build(_: NoParams, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

register!(verifier: Fragile);

/// Returns these numbers whatever it is asked, or fails the call if there are none.
struct Fixed(Vec<f64>);

impl Fixed {
    fn answer(&self) -> Result<Vec<f64>> {
        if self.0.is_empty() { Err("out of order".into()) } else { Ok(self.0.clone()) }
    }
}

impl OutcomeVerifier for Fixed {
    fn verify(&self, _: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(self.answer()?.into_iter().map(|r| Ok((r > 0.0).into())).collect())
    }
}

impl ProcessScorer for Fixed {
    fn score(&self, _: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(self.answer()?.into_iter().map(|p| Ok(vec![p])).collect())
    }
}

impl CoherencePolicy for Fixed {
    fn aggregate(&self, _: &[&[f64]]) -> Result<Vec<f64>> {
        self.answer()
    }
}

impl Centering for Fixed {
    fn center(&self, _: &[f64], _: &[bool]) -> Result<Vec<f64>> {
        self.answer()
    }
}

fn pipeline() -> Pipeline {
    Pipeline::new(Fragile).scorer(Recorded)
}

fn group(rollouts: &[(&str, f64)]) -> Group {
    let scores = Some(rollouts.iter().map(|(_, p)| vec![*p]).collect());
    Group { scores, ..Group::new("the problem", "", rollouts.iter().map(|(text, _)| *text)) }
}

fn fragile_config() -> RewardConfig {
    RewardConfig { verifier: ComponentConfig::named("fragile"), ..RewardConfig::default() }
}

#[test]
fn a_failure_stops_and_names_the_component_and_the_rollout() {
    let pipeline = fragile_config().build(&Registry::linked().unwrap(), &Context::default()).unwrap();
    let error = pipeline
        .score_all(&[group(&[("yes", 1.0)]), group(&[("no", 1.0), ("no", 1.0), ("crash", 1.0)])])
        .unwrap_err();
    assert!(matches!(error, PipelineError::Rollout { group: 1, rollout: 2, .. }));
    let expected =
        "the verifier `fragile` from components failed on rollout 3 of the problem \"the problem\": it broke";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn an_excluded_rollout_leaves_every_statistic() {
    let pipeline = pipeline().on_error(OnError::Exclude);
    let all = group(&[("crash", 0.9), ("yes", 0.5), ("yes", f64::NAN), ("no", 0.2), ("no", 0.6)]);
    let scored = pipeline.score(&Group { penalties: vec![-1.0, -0.1, -1.0, -0.2, -0.3], ..all }).unwrap();
    let rest =
        Group { penalties: vec![-0.1, -0.2, -0.3], ..group(&[("yes", 0.5), ("no", 0.2), ("no", 0.6)]) };
    assert!(scored.included().eq(pipeline.score(&rest).unwrap().included()));
    assert_eq!(
        scored.rollouts.iter().map(Result::is_err).collect::<Vec<_>>(),
        [true, false, true, false, false]
    );
    assert_eq!([scored.advantages()[0], scored.advantages()[2]], [0.0, 0.0]);
    assert_eq!(pipeline.score(&group(&[("crash", 1.0)])).unwrap().advantages(), [0.0]);
}

#[test]
fn bad_output_names_the_component() {
    type Stage = fn(Fixed) -> Pipeline;
    let [verifier, scorer, coherence, centering]: [Stage; 4] =
        [Pipeline::new, |c| pipeline().scorer(c), |c| pipeline().coherence(c), |c| pipeline().centering(c)];
    let two = group(&[("yes", 0.5), ("no", 0.5)]);
    let refused = |pipeline: Pipeline, phrase: &str| {
        let message = pipeline.score(&two).unwrap_err().to_string();
        assert!(message.contains("Fixed") && message.contains(phrase), "{message}");
    };
    for stage in [verifier, scorer, coherence, centering] {
        // These are about the whole call, so there is no one rollout to exclude.
        refused(stage(Fixed(vec![])).on_error(OnError::Exclude), "out of order");
        refused(stage(Fixed(vec![0.5])).on_error(OnError::Exclude), "1 results for 2 rollouts");
        refused(stage(Fixed(vec![0.5; 3])), "3 results for 2 rollouts");
    }
    for bad in [f64::NAN, f64::INFINITY, -0.1, 1.1] {
        refused(scorer(Fixed(vec![0.5, bad])), "rollout 2");
        refused(coherence(Fixed(vec![0.5, bad])), "rollout 2");
    }
    refused(centering(Fixed(vec![-7.0, f64::NAN])), "rollout 2");
}

#[test]
fn input_of_the_wrong_length_is_refused() {
    let two = group(&[("yes", 0.5), ("no", 0.5)]);
    for bad in
        [Group { scores: Some(vec![vec![]]), ..two.clone() }, Group { penalties: vec![0.0], ..two.clone() }]
    {
        let error = pipeline().score_all(&[two.clone(), bad]).unwrap_err();
        assert!(matches!(error, PipelineError::Length { found: 1, expected: 2, group: 1, .. }));
    }
    assert!(pipeline().advantages(&[true, false], &[0.5], &[]).is_err());
}

#[test]
fn at_lambda_zero_the_scorer_runs_only_to_monitor() {
    let process = |monitor| {
        let config = RewardConfig { lambda_prm: 0.0, monitor, ..fragile_config() };
        let pipeline = config.build(&Registry::linked().unwrap(), &Context::default()).unwrap();
        pipeline.assess(&[group(&[("yes", 0.5)])]).unwrap()[0][0].clone().unwrap().step_scores
    };
    assert_eq!((process(false), process(true)), (vec![], vec![0.5]));
}

#[test]
fn a_name_is_taken_once_per_kind() {
    let mut registry = Registry::linked().unwrap();
    let copy =
        Descriptor { name: "math".into(), origin: "libcopy.so".into(), ..Descriptor::verifier::<Fragile>() };
    let message = registry.add(copy.clone()).unwrap_err().to_string();
    assert_eq!(message, "the verifier `math` is defined twice: by progrs-core and by libcopy.so");
    assert_eq!(registry.get(Kind::Verifier, "math").unwrap().origin, "progrs-core");
    registry.add(Descriptor { kind: Kind::Scorer, ..copy }).unwrap();
    assert!(registry.iter().map(|component| (component.kind, &component.name)).is_sorted());
}
