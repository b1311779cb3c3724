// Attention for one new token per row, over a KV cache of `[slots, key heads × dim]` for each layer.
//
// A row's tokens are cut into tiles, each of which a block attends to alone. A second kernel joins the tiles.

// These three are also in ../cache.rs. The tokens in a tile, which are as many as a block's threads:
constexpr int TILE = 128;
// The query heads that share one reading of a tile.
constexpr int BAND = 8;
constexpr int MAX_DIM = 256;

// What a tile leaves for each head: `dim` weighted sums of values, then the largest score and the weights' total.
INLINE Int part_start(Int row, Int heads, Int head, Int tiles, Int tile, Int dim) {
    return ((row * heads + head) * tiles + tile) * (dim + 2);
}

// The tokens that a row sees, its new one included.
INLINE Int row_length(Ids slots, Ids positions, Int row) { return slots[row] == NONE ? 0 : positions[row] + 1; }

struct Tile {
    // Zero for the heads that the band lacks.
    alignas(16) float queries[BAND][MAX_DIM];
    alignas(16) float weights[TILE][BAND];
    // Where each token's key, or value, starts in the cache.
    Int starts[TILE];
};

// `first_part` is the start of the first head's part, and `stride` the way to the next head's.
template <bool NARROW>
INLINE void attend_tile(Tile& tile, Floats keys, Floats values, int tokens, int heads, int dim, float scale,
                        Floats parts, Int first_part, Int stride) {
    keys.narrow = values.narrow = NARROW;
    float scores[BAND] = {};
    int token = threadIdx.x;
    if (token < tokens) {
        for (int d = 0; d < dim; d += 8) {
            float key[8];
            keys.eight(tile.starts[token] + d, key);
            for (int head = 0; head < BAND; head++) {
                for (int i = 0; i < 8; i++) scores[head] += tile.queries[head][d + i] * key[i];
            }
        }
    }
    for (int head = 0; head < BAND; head++) {
        tile.weights[token][head] = token < tokens ? scores[head] * scale : -INFINITY;
    }
    __syncthreads();

    int lane = threadIdx.x % WARP;
    for (int head = threadIdx.x / WARP; head < heads; head += TILE / WARP) {
        float most = -INFINITY, total = 0;
        for (int t = lane; t < TILE; t += WARP) most = fmaxf(most, tile.weights[t][head]);
        most = over_warp(Max(), most);
        for (int t = lane; t < TILE; t += WARP) total += tile.weights[t][head] = expf(tile.weights[t][head] - most);
        total = over_warp(Sum(), total);
        if (lane < 2) parts.set(first_part + head * stride + dim + lane, lane == 0 ? most : total);
    }
    __syncthreads();

    ACROSS(d, dim) {
        float sums[BAND] = {};
#pragma unroll 8
        for (int t = 0; t < tokens; t++) {
            float value = values[tile.starts[t] + d];
            for (int head = 0; head < BAND; head++) sums[head] += tile.weights[t][head] * value;
        }
        for (int head = 0; head < BAND; head++) {
            if (head < heads) parts.set(first_part + head * stride + d, sums[head]);
        }
    }
}

// Blocks along x are each row's key heads' bands, and along y its tiles. A row's prompt lies from
// `prompt_slots[row]`, and the tokens after it end at `slots[row]`.
KERNEL(attend_tiles, TILE, Floats q, Floats keys, Floats values, Ids positions, Ids slots, Ids prompt_slots,
       Ids prompt_lengths, Int kv_heads, Int group, Int dim, float scale, Floats parts) {
    __shared__ Tile tile;
    REQUIRE(blockDim.x == TILE && dim <= MAX_DIM);
    unsigned bands = (group + BAND - 1) / BAND, band = blockIdx.x % bands;
    Int kv_head = blockIdx.x / bands % unsigned(kv_heads), row = blockIdx.x / bands / unsigned(kv_heads);
    Int length = row_length(slots, positions, row), first = Int(blockIdx.y) * TILE, token = first + threadIdx.x;
    if (first >= length) return;

    Int slot = token < prompt_lengths[row] ? prompt_slots[row] + token : slots[row] - (length - 1 - token);
    tile.starts[threadIdx.x] = (slot * kv_heads + kv_head) * dim;
    Int all_heads = kv_heads * group, first_head = kv_head * group + band * BAND;
    int heads = smaller(BAND, group - band * BAND), tokens = smaller(TILE, length - first);
    for (int head = 0; head < BAND; head++) {
        ACROSS(d, dim) tile.queries[head][d] = head < heads ? q[(row * all_heads + first_head + head) * dim + d] : 0;
    }
    __syncthreads();

    Int first_part = part_start(row, all_heads, first_head, gridDim.y, blockIdx.y, dim), stride = gridDim.y * (dim + 2);
    if (keys.narrow) {
        attend_tile<true>(tile, keys, values, tokens, heads, dim, scale, parts, first_part, stride);
    } else {
        attend_tile<false>(tile, keys, values, tokens, heads, dim, scale, parts, first_part, stride);
    }
}

// Blocks along x are rows, and along y query heads. A row that is not fed gets zeros.
KERNEL(join_tiles, 1024, Floats parts, Ids positions, Ids slots, Int tiles, Int dim, Floats y) {
    Int row = blockIdx.x, used = (row_length(slots, positions, row) + TILE - 1) / TILE;
    Int first = part_start(row, gridDim.y, blockIdx.y, tiles, 0, dim), end = first + used * (dim + 2);
    ACROSS(d, dim) {
        float most = -INFINITY, total = 0, sum = 0;
        for (Int part = first; part < end; part += dim + 2) most = fmaxf(most, parts[part + dim]);
        for (Int part = first; part < end; part += dim + 2) {
            float weight = expf(parts[part + dim] - most);
            total += weight * parts[part + dim + 1];
            sum += weight * parts[part + d];
        }
        y.set((row * gridDim.y + blockIdx.y) * dim + d, used ? sum / total : 0);
    }
}

// Copies `count` values within each of the gridDim.y equal planes of the cache.
KERNEL(copy_within, 1024, Int from, Int to, Int count, Floats cache) {
    Int plane = cache.size / gridDim.y * blockIdx.y;
    EVERY(i, count) cache.set(plane + to + i, cache[plane + from + i]);
}
