// Kernels with a block for each row of `width` values, unless they say otherwise.

// Row `targets[i]` of y is row `sources[i]` of x.
KERNEL(move_rows, 1024, Floats x, Ids sources, Ids targets, Int width, Floats y) {
    Int source = sources.or_same(blockIdx.x), target = targets.or_same(blockIdx.x);
    if (target == NONE) return;
    ACROSS(i, width) y.set(target * width + i, x[source * width + i]);
}

// Adds row `sources[i]` of x to row `targets[i]` of y. The targets ascend, and the first block of a run of equal
// ones adds them all.
KERNEL(add_rows, 1024, Floats x, Ids sources, Ids targets, Int width, Floats y) {
    Int first = blockIdx.x, target = targets[first];
    if (first > 0 && targets[first - 1] == target) return;
    ACROSS(i, width) {
        float sum = y[target * width + i];
        for (Int at = first; at < targets.size && targets[at] == target; at++) {
            sum += x[sources.or_same(at) * width + i];
        }
        y.set(target * width + i, sum);
    }
}

KERNEL(add_bias, 1024, Floats bias, Floats y) {
    Int start = blockIdx.x * bias.size;
    ACROSS(i, bias.size) y.set(start + i, y[start + i] + bias[i]);
}

// Row b of `sums` gets the sum of the rows b, b + gridDim.y, … of x, and the same row of `onto` if there is one.
// The blocks along x share out the columns.
KERNEL(sum_rows, 1024, Floats x, Floats onto, Int width, Floats sums) {
    EVERY(i, width) {
        Int own = blockIdx.y * width + i;
        float sum = onto.size ? onto[own] : 0;
        for (Int at = own; at < x.size; at += gridDim.y * width) sum += x[at];
        sums.set(own, sum);
    }
}

INLINE float inverse_rms(Floats x, Int start, Int width, float epsilon) {
    float squares = 0;
    ACROSS(i, width) squares += x[start + i] * x[start + i];
    return 1 / sqrtf(over_block(Sum(), squares) / width + epsilon);
}

KERNEL(rms_norm, 1024, Floats x, Floats w, float epsilon, Floats y) {
    Int start = blockIdx.x * w.size;
    float r = inverse_rms(x, start, w.size, epsilon);
    ACROSS(i, w.size) y.set(start + i, x[start + i] * r * w[i]);
}

// Turns dy into dx. A block takes every gridDim.x-th row, and leaves their part of dw in its row of `dw_parts`.
KERNEL(rms_norm_backward, 1024, Floats x, Floats w, float epsilon, Floats residual, Floats dy, Floats dw_parts) {
    Int width = w.size, first = blockIdx.x * width;
    for (Int start = first; start < x.size; start += gridDim.x * width) {
        float r = inverse_rms(x, start, width, epsilon), along = 0;
        ACROSS(i, width) along += dy[start + i] * w[i] * x[start + i];
        along = over_block(Sum(), along) * r * r / width;
        ACROSS(i, width) {
            float slope = dy[start + i], value = x[start + i];
            if (dw_parts.size) dw_parts.set(first + i, (start == first ? 0 : dw_parts[first + i]) + slope * value * r);
            dy.set(start + i, r * (slope * w[i] - along * value) + (residual.size ? residual[start + i] : 0));
        }
    }
}

KERNEL(rotations, 1024, Floats frequencies, Ids positions, Floats table) {
    Int half = frequencies.size, start = 2 * half * blockIdx.x;
    ACROSS(i, half) {
        float angle = float(positions[blockIdx.x]) * frequencies[i];
        table.set(start + i, cosf(angle));
        table.set(start + half + i, sinf(angle));
    }
}

KERNEL(rotate, 1024, Floats table, Int dim, Int width, float direction, Floats x) {
    unsigned half = dim / 2;
    ACROSS(pair, width / 2) {
        Int head = unsigned(pair) / half, i = unsigned(pair) % half;
        Int turn = blockIdx.x * dim + i, at = blockIdx.x * width + head * dim + i;
        float cosine = table[turn], sine = table[turn + half] * direction, a = x[at], b = x[at + half];
        x.set(at, a * cosine - b * sine);
        x.set(at + half, b * cosine + a * sine);
    }
}

// `totals` gets two numbers for each row: its largest logit, and the softmax's denominator with that taken off.
KERNEL(log_probs, 1024, Floats logits, Ids targets, Int width, float factor, Floats values, Floats totals) {
    Softmax softmax = Softmax::of(logits, blockIdx.x * width, width, factor);
    if (threadIdx.x == 0) {
        values.set(blockIdx.x, softmax.log_probability(targets[blockIdx.x]));
        totals.set(2 * blockIdx.x, softmax.most);
        totals.set(2 * blockIdx.x + 1, softmax.total);
    }
}

KERNEL(log_probs_backward, 1024, Floats logits, Ids targets, Int width, float factor, Floats totals,
       Floats d_values, Floats d_logits) {
    Int start = blockIdx.x * width, target = targets[blockIdx.x];
    float slope = d_values[blockIdx.x] * factor;
    Softmax softmax = {logits, start, factor, totals[2 * blockIdx.x], totals[2 * blockIdx.x + 1]};
    ACROSS(i, width) d_logits.set(start + i, slope * (float(i == target) - softmax.probability(i)));
}
