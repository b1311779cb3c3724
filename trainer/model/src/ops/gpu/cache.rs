//! A KV cache that is allocated once, and a decoding step that is recorded once and then replayed.
//!
//! A slot holds one token. Each lane has a region of slots for the tokens that it is fed, and refers to the region
//! of its prompt. Every step computes a row for each lane, so its launches are always the same: only a small table
//! on the device says which rows are fed, and where their tokens lie.

use candle_core::{DType, Result, Tensor};

use super::Gpu;
use super::driver::{Graph, Grid, launch};
use crate::Batch;
use crate::ops::{Cache, Capacity, Feed, Heads, Ops, Pass, Qkv};

// As in kernels/cache.cuh.
const TILE: usize = 128;
const BAND: usize = 8;
const MAX_DIM: usize = 256;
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

pub(super) struct Slots<'a> {
    /// It comes before the tensors that it uses, so that it is dropped first.
    graph: Option<Box<dyn Graph + 'a>>,
    gpu: &'a Gpu,
    capacity: Capacity,
    lanes: Vec<Option<Lane>>,
    /// `[2 × layers, slots, kv_heads × dim]`: each layer's keys, and then its values.
    planes: Tensor,
    /// `[FIELDS, lanes]`.
    table: Tensor,
    /// What the first step returned, and the graph overwrites.
    output: Option<Tensor>,
}

impl<'a> Slots<'a> {
    pub fn new(gpu: &'a Gpu, capacity: Capacity) -> Result<Self> {
        let Capacity { layers, heads, lanes, prompts, prompt_tokens, new_tokens } = capacity;
        let slots = lanes * new_tokens + prompts * prompt_tokens;
        let planes = gpu.new_operand((2 * layers, slots, heads.kv_heads * heads.dim))?;
        u32::try_from(slots)?;
        let table = Tensor::zeros((FIELDS, lanes), DType::U32, gpu.device())?;
        Ok(Self { graph: None, gpu, capacity, lanes: vec![None; lanes], planes, table, output: None })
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

    /// One step for the rows in the table.
    fn run(&self, pass: &Pass) -> Result<Tensor> {
        let Self { gpu, capacity: Capacity { heads, lanes, prompt_tokens, new_tokens, .. }, .. } = *self;
        let (Heads { kv_heads, group, dim }, tiles) = (heads, (prompt_tokens + new_tokens).div_ceil(TILE));
        let field = |index| self.table.get(index);
        let (tokens, positions, slots, prompts, lengths) =
            (&field(0)?, &field(1)?, &field(2)?, &field(3)?, &field(4)?);
        let (parts, scale) = (&gpu.new_f32((lanes, kv_heads * group, tiles, dim + 2))?, heads.scale());
        let tiled = Grid {
            blocks: [(lanes * kv_heads * group.div_ceil(BAND)) as u32, tiles as u32],
            threads: TILE as u32,
        };
        let joined = Grid::rows(lanes, 4 * dim).times(kv_heads * group);
        pass(tokens, positions, &mut |layer, Qkv { q, k, v }| {
            let ([k, v], y) = (&self.store(layer, [k, v], None, slots)?, gpu.new_operand(q.shape())?);
            launch!(
                gpu,
                attend_tiles,
                tiled,
                q,
                k,
                v,
                positions,
                slots,
                prompts,
                lengths,
                kv_heads,
                group,
                dim,
                scale,
                parts
            )?;
            launch!(gpu, join_tiles, joined, parts, positions, slots, tiles, dim, &y).map(|()| y)
        })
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
        let mut rows = vec![[0, 0, NONE, 0, 0]; self.capacity.lanes];
        for (row, &Feed { lane, token, position }) in rows.iter_mut().zip(feeds) {
            let Lane { prompt, prompt_tokens, new_tokens } = self.lane(lane);
            assert!(new_tokens < self.capacity.new_tokens && position as usize == prompt_tokens + new_tokens);
            let slot = self.lane_start(lane) + new_tokens;
            *row = [token, position, slot as u32, self.prompt_start(prompt) as u32, prompt_tokens as u32];
            self.lanes[lane] = Some(Lane { prompt, prompt_tokens, new_tokens: new_tokens + 1 });
        }
        let table: Vec<u32> = (0..FIELDS).flat_map(|field| rows.iter().map(move |row| row[field])).collect();
        self.table.slice_set(&self.gpu.indices(&table)?.reshape(self.table.shape())?, 0, 0)?;

        // The first step runs as it comes, which loads its kernels and rounds its weights: neither can be recorded.
        let Some(output) = self.output.clone() else {
            return Ok(self.output.insert(self.run(pass)?).clone());
        };
        let gpu = self.gpu;
        let graph = match self.graph.take() {
            Some(graph) => graph,
            None => gpu.driver.record(&|| gpu.convert(&self.run(pass)?, 1.0, output.clone()).map(drop))?,
        };
        self.graph.insert(graph).replay().map(|()| output)
    }
}
