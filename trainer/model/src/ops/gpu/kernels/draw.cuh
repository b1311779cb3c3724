// Drawing tokens, with a block for each draw. The token is the one that the CPU finds for the same random number.

// What is in proportion to the probabilities that tokens are drawn with. The largest weight is 1.
struct Weights {
    Floats logits;
    Int start;
    Ids banned;
    float factor, most;
    // A smaller weight counts as 0.
    float floor;

    INLINE float logit(Int token) const {
        for (Int i = 0; i < banned.size; i++) {
            if (banned[i] == token) return -INFINITY;
        }
        return logits[start + token];
    }

    INLINE float operator[](Int token) const {
        float weight = expf((logit(token) - most) * factor);
        return weight >= floor ? weight : 0;
    }

    INLINE float total(Int width) const {
        float sum = 0;
        ACROSS(token, width) sum += (*this)[token];
        return over_block(Sum(), sum);
    }
};

// The highest floor that leaves `top_p` of the total. Floats order as their bits do, so it is found bit by bit.
INLINE float nucleus_floor(Weights weights, Int width, float top_p) {
    float needed = top_p * weights.total(width);
    unsigned bits = 0;
    for (unsigned bit = 1u << 29; bit > 0; bit >>= 1) {
        weights.floor = __uint_as_float(bits | bit);
        float held = weights.total(width);
        if (held > 0 && held >= needed) bits |= bit;
    }
    return __uint_as_float(bits);
}

// The token at which the running sum of the weights passes `uniform` of their total. It is never one of weight
// zero, however the sums round. In each round every warp sums a part of the range, and one part becomes the range.
INLINE Int find(Weights weights, Int width, double uniform) {
    int warps = blockDim.x / WARP;
    REQUIRE(warps > 1);
    Int first = 0, end = width;
    double left = 0;
    while (end - first > 1) {
        Int size = (end - first + warps - 1) / warps, own = first + threadIdx.x / WARP * size;
        float sum = 0;
        for (Int token = own + threadIdx.x % WARP; token < smaller(own + size, end); token += WARP) {
            sum += weights[token];
        }
        const float* sums = by_warp(Sum(), sum);

        int part = 0, last = 0;
        for (int warp = 0; warp < warps; warp++) {
            if (sums[warp] > 0) last = warp;
            if (end - first == width) left += uniform * sums[warp];
        }
        while (part < last && left >= sums[part]) left -= sums[part++];
        first += part * size;
        end = smaller(first + size, end);
    }
    return first;
}

// A request is a row of logits, whether `stops` are banned, and a random number in units of 2⁻³². A result is the
// token, its log-probability and the entropy. A temperature of 0 is greedy.
KERNEL(draw, 1024, Floats logits, Ids requests, Ids stops, Int width, float temperature, float top_p, Floats results) {
    Int at = 3 * Int(blockIdx.x), start = requests[at] * width;
    bool greedy = temperature == 0;
    Softmax softmax = Softmax::of(logits, start, width, greedy ? 1 : 1 / temperature);
    Weights weights = {logits, start, stops, softmax.factor, 0, 0};
    if (!requests[at + 1]) weights.banned.size = 0;

    float expected = 0, most = -INFINITY;
    ACROSS(token, width) {
        expected += softmax.probability(token) * softmax.exponent(token);
        most = fmaxf(most, weights.logit(token));
    }
    float entropy = logf(softmax.total) - over_block(Sum(), expected);
    weights.most = over_block(Max(), most);
    weights.floor = greedy ? 1 : top_p < 1 ? nucleus_floor(weights, width, top_p) : 0;

    Int token = find(weights, width, greedy ? 0 : requests[at + 2] / 4294967296.0);
    if (threadIdx.x == 0) {
        results.set(at, token);
        results.set(at + 1, softmax.log_probability(token));
        results.set(at + 2, entropy);
    }
}
