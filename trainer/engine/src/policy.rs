//! The model that writes solutions.

use progrs_model::{Decoder, Generation, Matrices, Request, Sampler, Sampling};

use crate::memory::{Footprint, Workload};
use crate::monitor::proceed;
use crate::out_of_memory::Phase;
use crate::{Event, Job, Monitor, Prompter, Result};

/// One sampled solution.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// Without the stop token or stop string.
    pub text: String,
    /// Its tokens, and which request and sample it answers.
    pub generation: Generation,
}

/// A decoder, and the prompter that feeds it.
pub struct Policy<'a> {
    /// The weights.
    pub decoder: Decoder,
    /// The tokenizer and prompt.
    pub prompter: &'a Prompter,
    pub(crate) footprint: Footprint<'a>,
}

impl<'a> Policy<'a> {
    /// Loads the job's model, for its own weights to stay frozen.
    pub fn load(job: &'a Job) -> Result<Self> {
        let decoder = job.placement().load(&job.files, Matrices::Rounded)?;
        Ok(Self { decoder, prompter: &job.prompter, footprint: job.footprint() })
    }

    /// Hands each completion to `receive` as it ends.
    pub fn sample_each(
        &self,
        requests: Vec<Request>,
        sampling: Sampling,
        monitor: &dyn Monitor,
        mut receive: impl FnMut(Completion) -> Result<()>,
    ) -> Result<()> {
        let (mut done, total) = (0, requests.iter().map(|request| request.seeds.len()).sum());
        let workload = Workload {
            prompts: requests.len(),
            rollouts: total,
            prompt_tokens: requests.iter().map(|request| request.prompt.len()).max().unwrap_or(0),
            new_tokens: sampling.max_new_tokens,
        };
        let batch_size = sampling.batch_size.min(self.footprint.batch_size(workload));
        let mut sampler = Sampler::new(&self.decoder, Sampling { batch_size, ..sampling }, requests);
        while !sampler.is_done() {
            proceed(monitor)?;
            let ended = sampler.step(|tokens| self.prompter.reaches_stop(tokens));
            for generation in ended.map_err(|error| Phase::Sampling.blame(error))? {
                receive(Completion { text: self.prompter.text(&generation.tokens)?, generation })?;
                done += 1;
            }
            monitor.observe(Event::Sampled { done, total });
        }
        Ok(())
    }

    /// The completions of each request, in the order of its seeds.
    pub fn sample(
        &self,
        requests: Vec<Request>,
        sampling: Sampling,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Vec<Completion>>> {
        let mut groups = vec![Vec::new(); requests.len()];
        self.sample_each(requests, sampling, monitor, |completion| {
            groups[completion.generation.request].push(completion);
            Ok(())
        })?;
        groups.iter_mut().for_each(|group| group.sort_by_key(|completion| completion.generation.sample));
        Ok(groups)
    }
}
