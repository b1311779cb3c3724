//! Labelled solutions as the decoder and the loss meet them.

use candle_core::Tensor;
use progrs_model::{Batch, Decoder};
use progrs_study::Config;
use progrs_study::prm::Stepwise;

use super::{Objective, ranking};
use crate::monitor::proceed;
use crate::prm::{Encoded, Encoder, passes};
use crate::{Monitor, Result};

/// Group by group, and within one in the order of their tokens, so that what neighbours start with is computed once.
pub(super) struct Labelled {
    /// Each has a step that the PRM reads.
    solutions: Vec<Encoded>,
    /// One for each of their marks.
    pub labels: Vec<f64>,
    /// The group of each label.
    groups: Vec<usize>,
    /// The labelled steps that end past the PRM's context.
    pub unread: usize,
}

impl Labelled {
    pub fn new<'a>(encoder: &Encoder, groups: impl IntoIterator<Item = &'a Vec<Stepwise>>) -> Result<Self> {
        let mut all = Vec::new();
        for (group, solutions) in groups.into_iter().enumerate() {
            for Stepwise { problem, steps, labels, .. } in solutions {
                all.push((group, encoder.encode(problem, &steps[..labels.len()])?, labels));
            }
        }
        all.sort_by(|(a, first, _), (b, second, _)| (a, first).cmp(&(b, second)));
        let marks = all
            .iter()
            .flat_map(|(group, s, labels)| labels[..s.marks.len()].iter().map(|&label| (*group, label)));
        let (groups, labels) = marks.unzip();
        let unread = all.iter().map(|(_, solution, _)| solution.unread).sum();
        let solutions =
            all.into_iter().map(|(_, solution, _)| solution).filter(|s| !s.marks.is_empty()).collect();
        Ok(Self { solutions, labels, groups, unread })
    }

    /// Forward passes of up to `most_rows` rows, whose marks are in the order of the labels.
    pub fn passes(&self, most_rows: usize) -> Result<Vec<Batch>> {
        let solutions = Vec::from_iter(&self.solutions);
        let pack =
            |pass: &[&Encoded]| Ok(Batch::marked(&pass.iter().map(|s| s.marked()).collect::<Vec<_>>())?);
        passes(&solutions, most_rows).map(pack).collect()
    }

    /// The mean loss over the labels and the heads, and its derivative by each of `logits`, `[labels][heads]`.
    pub fn loss(&self, config: &Config, objective: Objective, logits: &[Vec<f32>]) -> (f64, Vec<Vec<f32>>) {
        let levels = &config.prm.quantiles;
        let (per_head, per_label) = (1.0 / levels.len() as f64, 1.0 / self.labels.len() as f64);
        let weight = if objective == Objective::CrossEntropy { config.prm.ranking_weight } else { 0.0 };
        let (mut total, mut slopes) = (0.0, vec![Vec::new(); logits.len()]);
        for (head, &level) in levels.iter().enumerate() {
            let column: Vec<f64> = logits.iter().map(|row| row[head].into()).collect();
            let (order, order_slopes) = ranking::loss(&self.groups, &self.labels, &column);
            total += per_head * weight * order;
            for (index, row) in slopes.iter_mut().enumerate() {
                let (loss, slope) = objective.term(level, column[index], self.labels[index]);
                total += per_head * per_label * loss;
                row.push((per_head * (per_label * slope + weight * order_slopes[index])) as f32);
            }
        }
        (total, slopes)
    }
}

/// Hands `receive` the states at the marks of each pass.
pub(super) fn each_states(
    decoder: &Decoder,
    passes: &[Batch],
    monitor: &dyn Monitor,
    mut receive: impl FnMut(&Tensor) -> progrs_model::Result<()>,
) -> Result<()> {
    passes.iter().try_for_each(|pass| {
        proceed(monitor)?;
        Ok(receive(&decoder.states(pass)?)?)
    })
}
