// What attention over a packed batch needs between its matrix products.

// `[gridDim.x / inner, inner, width]` to `[inner, gridDim.x / inner, width]`.
KERNEL(transpose, 1024, Floats x, Int inner, Int width, Floats y) {
    unsigned across = inner;
    Int target = blockIdx.x % across * (gridDim.x / across) + blockIdx.x / across;
    ACROSS(i, width) y.set(target * width + i, x[blockIdx.x * width + i]);
}

// Scores are `[key heads, queries × group, keys]`, with a block for each row: x counts within a key head.
// The first query sees `seen` keys, and each next one a key more. With `dp` this is the backward pass, which also
// gives the gradient of the scores.
KERNEL(causal_softmax, 1024, Floats scores, Floats dp, Int keys, Int group, Int seen, float scale, Floats p,
       Floats ds) {
    Int start = (Int(blockIdx.y) * gridDim.x + blockIdx.x) * keys;
    seen += blockIdx.x / unsigned(group);
    Softmax softmax = Softmax::of(scores, start, seen, scale);
    float expected = 0;
    if (dp.size) {
        ACROSS(i, seen) expected += dp[start + i] * softmax.probability(i);
        expected = over_block(Sum(), expected);
    }
    ACROSS(i, keys) {
        float probability = i < seen ? softmax.probability(i) : 0;
        p.set(start + i, probability);
        if (dp.size) ds.set(start + i, i < seen ? (dp[start + i] - expected) * probability * scale : 0);
    }
}
