//! What the ops take and return, on every device.

use std::fmt;

use candle_core::{Result, Tensor};

use crate::Batch;

/// How the columns of q, k and v divide into heads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heads {
    pub kv_heads: usize,
    /// Query heads per key head.
    pub group: usize,
    pub dim: usize,
}

impl Heads {
    pub fn scale(self) -> f32 {
        1.0 / (self.dim as f32).sqrt()
    }
}

impl fmt::Display for Heads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} query heads and {} key heads of {}",
            self.kv_heads * self.group,
            self.kv_heads,
            self.dim
        )
    }
}

/// Queries, keys and values, each `[tokens, its heads × dim]`; or their gradients.
pub(crate) struct Qkv {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
}

/// The constants of one update of one tensor.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    /// Multiplies the gradient, to clip it.
    pub clip: f32,
    /// Multiplies the weights, to decay them.
    pub decay: f32,
    /// 1 − β₁ and 1 − β₂.
    pub rates: [f32; 2],
    /// The learning rate over the first moment's bias correction.
    pub step_size: f32,
    /// One over the root of the second moment's bias correction.
    pub correction: f32,
    pub epsilon: f32,
}

/// The result of the forward pass, which has taken over the logits' memory.
pub(crate) struct LogProbs<'a> {
    pub values: Vec<f32>,
    /// What the backend has made of the logits, and what normalises each row of that.
    pub rows: Tensor,
    pub totals: Tensor,
    pub targets: &'a [u32],
    pub temperature: f32,
}

/// The draws from one row of logits.
pub(crate) struct Draws {
    /// Whether the stop tokens are ruled out.
    pub bans_stops: bool,
    /// For each draw, a number from 0 to 1.
    pub uniforms: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Drawn {
    pub token: u32,
    /// Before anything was ruled out, as is the entropy.
    pub log_prob: f32,
    pub entropy: f32,
}

/// The most that a [`Cache`] will be asked to hold at once.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a GPU allocates ahead"))]
pub(crate) struct Capacity {
    pub layers: usize,
    pub heads: Heads,
    pub lanes: usize,
    pub prompts: usize,
    /// The tokens of one prompt.
    pub prompt_tokens: usize,
    /// The tokens that one lane is fed after its prompt.
    pub new_tokens: usize,
}

/// The next token of a lane.
#[derive(Clone, Copy)]
pub(crate) struct Feed {
    pub lane: usize,
    pub token: u32,
    pub position: u32,
}

/// The attention of the layer with this index.
pub(crate) type Attend<'a> = dyn FnMut(usize, &Qkv) -> Result<Tensor> + 'a;

/// A forward pass from tokens and their positions, with the given attention, to a row of output for each.
pub(crate) type Pass<'a> = dyn Fn(&Tensor, &Tensor, &mut Attend) -> Result<Tensor> + 'a;

/// The keys and values of the sequences that are being decoded, each in a numbered lane.
pub(crate) trait Cache: Send {
    /// Starts each of `lanes` with a prompt of `batch`, whose keys and values are in `layers`.
    fn admit(&mut self, batch: &Batch, layers: &[[Tensor; 2]], lanes: &[usize]) -> Result<()>;

    /// Puts the sequence of one lane in another too. The two share its prompt.
    fn fork(&mut self, from: usize, to: usize) -> Result<()>;

    fn clear(&mut self, lane: usize);

    /// Runs `pass` on one more token for some lanes. Row i of the result belongs to `feeds[i]`; it may have more
    /// rows, and the next step may overwrite it.
    ///
    /// The cache may replay an earlier call, so `pass` must always do the same, and only through its device's ops.
    fn step(&mut self, feeds: &[Feed], pass: &Pass) -> Result<Tensor>;
}

impl Feed {
    /// The tokens of `feeds`, and their positions.
    pub fn inputs(feeds: &[Self], device: &candle_core::Device) -> Result<[Tensor; 2]> {
        let column = |of: fn(&Self) -> u32| Tensor::from_iter(feeds.iter().map(of), device);
        Ok([column(|feed| feed.token)?, column(|feed| feed.position)?])
    }
}
