//! How sequences are packed and split must not show in any result.

use progrs_model::{Decoder, Precision};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::fixtures::tiny;
use crate::reference::{Cases, Group, assert_close, assert_each_close, gradients, pack, trainees};

/// Groups whose prompts share a start, of which one may be all there is to a prompt.
fn random_groups(rng: &mut ChaCha8Rng) -> Vec<Group> {
    fn tokens(rng: &mut ChaCha8Rng, lengths: std::ops::Range<usize>) -> Vec<u32> {
        (0..rng.random_range(lengths)).map(|_| rng.random_range(0..271)).collect()
    }
    let start = tokens(rng, 1..40);
    let group = |rest| Group {
        prompt: [start.clone(), tokens(rng, 0..rest)].concat(),
        completions: (0..rng.random_range(1..4)).map(|_| tokens(rng, 1..80)).collect(),
    };
    [30, 1, 3, 100].map(group).into()
}

/// Each completion as a group of its own.
fn singly(groups: &[Group]) -> Vec<Group> {
    let alone = |group: &Group, completion: &Vec<u32>| Group {
        prompt: group.prompt.clone(),
        completions: vec![completion.clone()],
    };
    groups.iter().flat_map(|group| group.completions.iter().map(move |c| alone(group, c))).collect()
}

#[test]
fn log_probabilities_are_the_same_alone_and_in_a_batch() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (name, decoder) in trainees(Precision::F32) {
        let groups = random_groups(&mut rng);
        let log_probs = |groups: &[Group]| decoder.log_probs(&pack(groups), 0.6).unwrap();
        let alone: Vec<f32> = singly(&groups).chunks(1).flat_map(log_probs).collect();
        assert_close(&name, &log_probs(&groups), &alone, 5e-5);
    }
}

#[test]
fn the_gradient_is_the_same_for_any_split_of_the_batch() {
    let groups = random_groups(&mut ChaCha8Rng::seed_from_u64(2));
    let gradient = |mut decoder: Decoder, pieces: std::slice::Chunks<Group>| {
        let mut done = 0;
        for piece in pieces {
            let slope = |token: usize, log_prob: f32| ((done + token) as f32).sin() * log_prob;
            done += decoder.backward(&pack(piece), 1.0, usize::MAX, slope).unwrap().len();
        }
        gradients(&mut decoder)
    };
    let whole: Vec<_> =
        trainees(Precision::F32).map(|(_, d)| gradient(d, groups.chunks(groups.len()))).collect();
    for (groups, size) in [(&groups, 1), (&singly(&groups), 1), (&singly(&groups), 3)] {
        for ((name, decoder), whole) in trainees(Precision::F32).zip(&whole) {
            assert_each_close(&name, &gradient(decoder, groups.chunks(size)), whole, 2e-5);
        }
    }
}

#[test]
fn recomputed_activations_give_the_same_bits() {
    let cases = Cases::committed();
    let batch = pack(&cases.groups);
    for precision in [Precision::F32, Precision::Bf16] {
        let with_room_for = |layers: usize| {
            let gradient = |(_, mut decoder): (String, Decoder)| {
                let bytes = layers * batch.rows() * decoder.architecture().activation_bytes();
                decoder.backward(&batch, 1.0, bytes, |token, _| cases.weights[token]).unwrap();
                gradients(&mut decoder)
            };
            trainees(precision).map(gradient).collect::<Vec<_>>()
        };
        let kept = with_room_for(3);
        assert!(with_room_for(0) == kept && with_room_for(1) == kept);
    }
}

#[test]
fn a_token_outside_the_vocabulary_is_an_error() {
    let decoder = Decoder::load(&tiny("llama"), Precision::F32).unwrap();
    for (prompt, completion) in [(271, 0), (0, 271)] {
        let group = Group { prompt: vec![prompt], completions: vec![vec![completion]] };
        assert!(decoder.log_probs(&pack(&[group]), 1.0).is_err());
    }
}
