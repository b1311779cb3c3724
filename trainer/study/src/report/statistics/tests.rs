use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

#[track_caller]
fn assert_near<const N: usize>(values: [f64; N], expected: [f64; N]) {
    assert!(
        values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10),
        "{values:?} is not {expected:?}"
    );
}

fn paired(grids: &[Grid]) -> Paired {
    let of_seed = |seed: usize| mean(&grids.iter().map(|grid| mean(&grid[seed])).collect::<Vec<_>>());
    Paired::of(&(0..grids[0].len()).map(of_seed).collect::<Vec<_>>(), grids).unwrap()
}

fn ends_and_p(Paired { mean, p }: Paired) -> [f64; 3] {
    let [low, high] = mean.interval().unwrap();
    [low, high, p.unwrap()]
}

/// `scipy.stats.t.interval(0.95, len(v) - 1, numpy.mean(v), scipy.stats.sem(v))`
#[test]
fn means_match_scipy() {
    let squares: Vec<f64> = (0..30).map(|n| f64::from(n * n) / 1000.0).collect();
    let cases: [(&[f64], _); 4] = [
        (&[0.52, 0.61], [-0.006779213127861117, 1.136779213127861]),
        (&[0.52, 0.61, 0.58], [0.4561625089920972, 0.6838374910079027]),
        (&[0.83, 0.96, 0.9, 0.88, 0.91], [0.8373650552120081, 0.9546349447879917]),
        (&squares, [0.18650909541377608, 0.3838242379195573]),
    ];
    for (values, expected) in cases {
        assert_near(Mean::of(values).unwrap().interval().unwrap(), expected);
    }
}

/// `scipy.stats.ttest_1samp(d, 0)`, and its `confidence_interval()`
#[test]
fn differences_over_seeds_match_scipy() {
    let result = Paired::of(&[0.03, 0.11, -0.01, 0.09, 0.05], &[]).unwrap();
    assert_near(ends_and_p(result), [-0.005288643301332309, 0.11328864330133226, 0.06474852783220633]);
}

/// The mean squares from NumPy, and `scipy.stats.t.interval` and `t.sf` at 5.337 and 4.144 degrees of freedom.
#[test]
fn differences_over_seeds_and_problems_match_scipy() {
    let first = vec![
        vec![1.0, 0.5, 0.0, -0.25, 0.75, 0.0],
        vec![0.75, 0.75, 0.0, -0.5, 1.0, 0.25],
        vec![1.0, 0.25, 0.25, -0.5, 0.5, 0.0],
        vec![1.0, 0.75, -0.25, 0.0, 0.75, 0.25],
    ];
    let second = [[0.5, 0.0, -0.5], [0.75, 0.0, -0.25], [0.5, 0.25, -0.5], [0.25, 0.0, -0.75]];
    let grids = [first, second.map(Vec::from).into()];
    assert_near(
        ends_and_p(paired(&grids[..1])),
        [-0.14992945481863945, 0.8374294548186394, 0.13565425805252074],
    );
    assert_near(ends_and_p(paired(&grids)), [-0.29814024601138056, 0.6627235793447138, 0.3555022211029368]);
}

#[test]
fn seeds_that_tie_by_chance_claim_nothing() {
    let tied = paired(&[vec![vec![1.0, 0.0, 0.0, 0.0], vec![0.0, 1.0, 0.0, 0.0]]]);
    assert!(tied.p.unwrap() > 0.3, "{tied:?}");
    assert_eq!(Paired::of(&[0.3 - 0.2, 0.4 - 0.3, 0.8 - 0.7], &[]).unwrap().p, None);
    assert_eq!(paired(&[vec![vec![1.0, 0.0, 1.0]]]).p, None);
}

#[test]
fn holm_steps_down_and_keeps_the_order() {
    let mut ps = [0.04, 0.01, 0.03, 0.005, 0.6, 0.7];
    holm(ps.iter_mut().collect());
    assert_near(ps, [0.12, 0.05, 0.12, 0.03, 1.0, 1.0]);
}

/// Arms that are graded once on each of 40 problems of unlike difficulty. An effect is uniform within ± its size,
/// and is added to the log-odds of a right answer.
#[derive(Clone, Copy, Debug)]
struct World {
    seeds: usize,
    /// Of each run.
    seed_effect: f64,
    /// Of each arm on each problem, whatever the seed.
    problem_effect: f64,
    /// Of all arms but the baseline.
    gain: f64,
}

const PROBLEMS: usize = 40;
const STUDIES: usize = 2000;
const NULL: World = World { seeds: 5, seed_effect: 0.5, problem_effect: 1.5, gain: 0.0 };

impl World {
    /// The differences of `arms` arms from one baseline.
    fn study(self, arms: usize, rng: &mut ChaCha8Rng) -> Vec<Grid> {
        let effect = |size: f64, rng: &mut ChaCha8Rng| size * (2.0 * rng.random::<f64>() - 1.0);
        let difficulties = [(); PROBLEMS].map(|()| effect(2.0, rng));
        let mut arm = |gain: f64| -> Grid {
            let odds = difficulties.map(|shared| gain + shared + effect(self.problem_effect, rng));
            let run = |_| {
                let luck = effect(self.seed_effect, rng);
                odds.map(|odds| f64::from(rng.random::<f64>() * (1.0 + (-odds - luck).exp()) < 1.0)).into()
            };
            (0..self.seeds).map(run).collect()
        };
        let baseline = arm(0.0);
        let minus = |(own, base): (&Vec<f64>, &Vec<f64>)| own.iter().zip(base).map(|(a, b)| a - b).collect();
        (0..arms).map(|_| arm(self.gain).iter().zip(&baseline).map(minus).collect()).collect()
    }

    /// The percentage of studies that claim a difference for any of `arms` arms.
    fn claims(self, arms: usize, test: fn(Grid) -> Paired) -> f64 {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let claims = |_: &usize| {
            let mut ps: Vec<f64> =
                self.study(arms, &mut rng).into_iter().filter_map(|grid| test(grid).p).collect();
            holm(ps.iter_mut().collect());
            ps.iter().any(|&p| p < ERROR_RATE)
        };
        let percent = 100.0 * (0..STUDIES).filter(claims).count() as f64 / STUDIES as f64;
        eprintln!("{self:?}, {arms} against the baseline: {percent}%");
        percent
    }
}

fn over_both(grid: Grid) -> Paired {
    let result = paired(&[grid]);
    let leaves_out_zero = result.mean.margin.map(|margin| result.mean.value.abs() > margin);
    assert_eq!(leaves_out_zero, result.p.map(|p| p < ERROR_RATE));
    result
}

fn over_seeds(grid: Grid) -> Paired {
    Paired::of(&grid.iter().map(|row| mean(row)).collect::<Vec<_>>(), &[]).unwrap()
}

#[test]
fn without_a_true_difference_one_is_claimed_in_about_one_study_of_twenty() {
    for (seeds, expected) in [(5, 3.5..6.5), (3, 2.5..6.5), (2, 0.0..5.0)] {
        for (seed_effect, problem_effect) in [(0.0, 0.0), (0.5, 0.0), (0.0, 1.5), (0.5, 1.5)] {
            let world = World { seeds, seed_effect, problem_effect, gain: 0.0 };
            assert!(expected.contains(&world.claims(1, over_both)), "{world:?}");
        }
    }
}

#[test]
fn seeds_alone_keep_the_rate_only_while_no_problem_favours_an_arm() {
    assert!((3.5..6.5).contains(&World { problem_effect: 0.0, ..NULL }.claims(1, over_seeds)));
    assert!(World { seed_effect: 0.0, ..NULL }.claims(1, over_seeds) > 8.0);
}

#[test]
fn five_comparisons_together_keep_the_rate() {
    assert!((2.5..6.5).contains(&NULL.claims(5, over_both)));
}

#[test]
fn a_large_gain_is_found() {
    assert!(World { gain: 1.5, ..NULL }.claims(1, over_both) > 80.0);
}
