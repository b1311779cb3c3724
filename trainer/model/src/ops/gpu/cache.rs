//! A KV cache that is allocated once, and a decoding step that is recorded once and then replayed.
//!
//! A slot holds one token. Each lane has a region of slots for the tokens that it is fed, and refers to the region
//! of its prompt. A recorded step computes a fixed number of rows, so its launches are always the same: only a small
//! table on the device says which rows are fed, and where their tokens lie.

use candle_core::{DType, Result, Tensor};

use super::Gpu;
use super::driver::{Grid, launch};
use super::recording::Recording;
use crate::Batch;
use crate::ops::{Cache, Capacity, Feed, Heads, Ops, Pass, Qkv};

// As in kernels/cache.cuh.
const TILE: usize = 128;
const BAND: usize = 8;
const MAX_DIM: usize = 256;
/// After this many steps that a smaller power of two would have served, a step of fewer rows is recorded.
const PATIENCE: usize = 16;
/// The slot of a row that is not fed.
const NONE: u32 = u32::MAX;
/// The table has each row's token, position and slot, and its prompt's first slot and length.
const FIELDS: usize = 5;

pub(super) fn has_kernel(heads: Heads) -> bool {
    heads.dim.is_multiple_of(8) && heads.dim <= MAX_DIM
}

#[derive(Clone, Copy)]
struct Lane {
    /// The region of its prompt.
    prompt: usize,
    prompt_tokens: usize,
    new_tokens: usize,
}

/// A recorded step.
struct Step {
    recording: Recording,
    rows: usize,
    /// `[FIELDS, rows]`.
    table: Tensor,
    /// How many steps in a row have needed fewer rows.
    too_large_for: usize,
}

pub(super) struct Slots<'a> {
    gpu: &'a Gpu,
    capacity: Capacity,
    lanes: Vec<Option<Lane>>,
    /// `[2 × layers, slots, kv_heads × dim]`: each layer's keys, and then its values.
    planes: Tensor,
    step: Option<Step>,
}

impl<'a> Slots<'a> {
    pub fn new(gpu: &'a Gpu, capacity: Capacity) -> Result<Self> {
        let Capacity { layers, heads, lanes, prompts, prompt_tokens, new_tokens } = capacity;
        let slots = lanes * new_tokens + prompts * prompt_tokens;
        let planes = gpu.new_operand((2 * layers, slots, heads.kv_heads * heads.dim))?;
        u32::try_from(slots)?;
        Ok(Self { gpu, capacity, lanes: vec![None; lanes], planes, step: None })
    }

    fn lane_start(&self, lane: usize) -> usize {
        lane * self.capacity.new_tokens
    }

    fn prompt_start(&self, prompt: usize) -> usize {
        self.lane_start(self.capacity.lanes) + prompt * self.capacity.prompt_tokens
    }

    fn lane(&self, lane: usize) -> Lane {
        self.lanes[lane].expect("the lane was started")
    }

    /// Puts the listed rows of a layer's keys and values, or all, in `slots`. Returns the layer's two planes.
    fn store(
        &self,
        layer: usize,
        [k, v]: [&Tensor; 2],
        rows: Option<&Tensor>,
        slots: &Tensor,
    ) -> Result<[Tensor; 2]> {
        let (keys, values) = (self.planes.get(2 * layer)?, self.planes.get(2 * layer + 1)?);
        self.gpu.move_rows(k, rows, Some(slots), &keys)?;
        self.gpu.move_rows(v, rows, Some(slots), &values)?;
        Ok([keys, values])
    }

    fn record(&self, rows: usize, pass: &Pass) -> Result<Step> {
        let Self { gpu, capacity: Capacity { heads, prompt_tokens, new_tokens, .. }, .. } = *self;
        let Heads { kv_heads, group, dim } = heads;
        let table = Tensor::zeros((FIELDS, rows), DType::U32, gpu.device())?;
        let [tokens, positions, slots, prompts, lengths] = [0, 1, 2, 3, 4].map(|field| table.get(field));
        let (positions, slots, prompts, lengths) = (&positions?, &slots?, &prompts?, &lengths?);

        let (tiles, scale) = ((prompt_tokens + new_tokens).div_ceil(TILE), heads.scale());
        let parts = &gpu.new_f32((rows, kv_heads * group, tiles, dim + 2))?;
        let tiled = Grid {
            blocks: [(rows * kv_heads * group.div_ceil(BAND)) as u32, tiles as u32],
            threads: TILE as u32,
        };
        let joined = Grid::rows(rows, 4 * dim).times(kv_heads * group);
        let recording = Recording::new(|| {
            pass(&tokens?, positions, &mut |layer, Qkv { q, k, v }| {
                let ([k, v], y) = (&self.store(layer, [k, v], None, slots)?, gpu.new_operand(q.shape())?);
                #[rustfmt::skip]
                launch!(
                    gpu, attend_tiles, tiled,
                    q, k, v, positions, slots, prompts, lengths, kv_heads, group, dim, scale, parts
                )?;
                launch!(gpu, join_tiles, joined, parts, positions, slots, tiles, dim, &y).map(|()| y)
            })
        })?;
        Ok(Step { recording, rows, table, too_large_for: 0 })
    }

    /// A step that suits `fed` rows. The first has a row for every lane, as rollouts soon part.
    fn take_step(&mut self, fed: usize, pass: &Pass) -> Result<Step> {
        let Some(mut step) = self.step.take() else { return self.record(self.capacity.lanes, pass) };
        let enough = fed.next_power_of_two().min(self.capacity.lanes);
        step.too_large_for = if enough < step.rows { step.too_large_for + 1 } else { 0 };
        if fed <= step.rows && step.too_large_for < PATIENCE {
            return Ok(step);
        }
        drop(step);
        self.record(enough, pass)
    }
}

impl Cache for Slots<'_> {
    fn admit(&mut self, batch: &Batch, layers: &[[Tensor; 2]], lanes: &[usize]) -> Result<()> {
        let mut taken = vec![false; self.capacity.prompts];
        self.lanes.iter().flatten().for_each(|lane| taken[lane.prompt] = true);
        let mut free = (0..taken.len()).filter(|&prompt| !taken[prompt]);
        let (mut rows, mut slots) = (Vec::new(), Vec::new());
        for (&lane, &segment) in lanes.iter().zip(&batch.prompts) {
            let (prompt, context) =
                (free.next().expect("prompts are within capacity"), batch.segments.context_rows(segment));
            assert!(context.len() <= self.capacity.prompt_tokens, "a prompt is within capacity");
            self.lanes[lane] = Some(Lane { prompt, prompt_tokens: context.len(), new_tokens: 0 });
            slots.extend((self.prompt_start(prompt) as u32..).take(context.len()));
            rows.extend(context);
        }
        let (rows, slots) = (self.gpu.indices(&rows)?, self.gpu.indices(&slots)?);
        layers
            .iter()
            .enumerate()
            .try_for_each(|(layer, [k, v])| self.store(layer, [k, v], Some(&rows), &slots).map(drop))
    }

    fn fork(&mut self, from: usize, to: usize) -> Result<()> {
        self.lanes[to] = self.lanes[from];
        let (planes, _, width) = self.planes.dims3()?;
        let [from, to, count] = [self.lane_start(from), self.lane_start(to), self.lane(from).new_tokens]
            .map(|slots| slots * width);
        launch!(self.gpu, copy_within, Grid::values(count).times(planes), from, to, count, &self.planes)
    }

    fn clear(&mut self, lane: usize) {
        self.lanes[lane] = None;
    }

    fn step(&mut self, feeds: &[Feed], pass: &Pass) -> Result<Tensor> {
        let mut step = self.take_step(feeds.len(), pass)?;
        let mut rows = vec![[0, 0, NONE, 0, 0]; step.rows];
        for (row, &Feed { lane, token, position }) in rows.iter_mut().zip(feeds) {
            let Lane { prompt, prompt_tokens, new_tokens } = self.lane(lane);
            assert!(new_tokens < self.capacity.new_tokens && position as usize == prompt_tokens + new_tokens);
            let slot = self.lane_start(lane) + new_tokens;
            *row = [token, position, slot as u32, self.prompt_start(prompt) as u32, prompt_tokens as u32];
            self.lanes[lane] = Some(Lane { prompt, prompt_tokens, new_tokens: new_tokens + 1 });
        }
        let table: Vec<u32> = (0..FIELDS).flat_map(|field| rows.iter().map(move |row| row[field])).collect();
        self.gpu.driver.upload(&table, &step.table)?;
        let output = step.recording.run(self.gpu)?;
        self.step = Some(step);
        Ok(output)
    }
}
