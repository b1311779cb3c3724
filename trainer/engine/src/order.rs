//! All of a run's randomness. Each draw is a function of the seed and a position, so resuming needs only the
//! position, and every arm of a study meets the same problems in the same order.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

/// The seed of the random stream for one `purpose` at one `position`.
pub(crate) fn stream(seed: u64, purpose: &str, position: &[usize]) -> [u8; 32] {
    let hash = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(purpose).chain_update([0]);
    position
        .iter()
        .fold(hash, |hash, &index| hash.chain_update((index as u64).to_le_bytes()))
        .finalize()
        .into()
}

/// The endless sequence of training problems: each once per epoch.
pub(crate) struct Order {
    /// `None` keeps the file's order.
    seed: Option<u64>,
    epoch: Option<usize>,
    indices: Vec<usize>,
}

impl Order {
    pub fn new(problems: usize, seed: Option<u64>) -> Self {
        Self { seed, epoch: None, indices: (0..problems).collect() }
    }

    /// The index of the problem that is drawn after `drawn` others.
    pub fn at(&mut self, drawn: usize) -> usize {
        let epoch = drawn / self.indices.len();
        if let Some(seed) = self.seed.filter(|_| self.epoch != Some(epoch)) {
            self.indices.sort_unstable();
            self.indices.shuffle(&mut ChaCha8Rng::from_seed(stream(seed, "order", &[epoch])));
            self.epoch = Some(epoch);
        }
        self.indices[drawn % self.indices.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_epoch_has_every_problem_in_a_new_order_wherever_it_is_entered() {
        let mut order = Order::new(20, Some(3));
        let drawn: Vec<_> = (0..60).map(|at| order.at(at)).collect();
        for epoch in drawn.chunks(20) {
            assert!((0..20).all(|problem| epoch.contains(&problem)));
        }
        assert_ne!(drawn[..20], drawn[20..40]);
        assert!((0..60).all(|at| Order::new(20, Some(3)).at(at) == drawn[at]));
        assert!((0..60).all(|at| Order::new(20, None).at(at) == at % 20));
    }
}
