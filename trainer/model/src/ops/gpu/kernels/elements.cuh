// Kernels that treat every value alike, on a grid of any size.

KERNEL(convert, 1024, Floats x, float factor, Floats y) {
    EVERY(i, x.size) y.set(i, x[i] * factor);
}

INLINE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

KERNEL(swiglu, 1024, Floats gate, Floats up, Floats h) {
    EVERY(i, gate.size) {
        float g = gate[i];
        h.set(i, g * sigmoid(g) * up[i]);
    }
}

KERNEL(swiglu_backward, 1024, Floats gate, Floats up, Floats dh, Floats d_gate, Floats d_up) {
    EVERY(i, gate.size) {
        float g = gate[i], u = up[i], d = dh[i], s = sigmoid(g);
        d_gate.set(i, d * u * s * (1 + g * (1 - s)));
        d_up.set(i, d * g * s);
    }
}

// Leaves a part of the sum for each block.
KERNEL(sum_of_squares, 1024, Floats x, Floats parts) {
    float sum = 0;
    EVERY(i, x.size) sum += x[i] * x[i];
    sum = over_block(Sum(), sum);
    if (threadIdx.x == 0) parts.set(blockIdx.x, sum);
}

KERNEL(adamw, 1024, Floats weights, Floats grad, Floats first, Floats second, float clip, float decay,
       float first_rate, float second_rate, float step_size, float correction, float epsilon) {
    EVERY(i, weights.size) {
        float w = weights[i], g = grad[i] * clip, m = first[i], v = second[i];
        m += first_rate * (g - m);
        v += second_rate * (g * g - v);
        weights.set(i, w * decay - step_size * m / (sqrtf(v) * correction + epsilon));
        grad.set(i, 0);
        first.set(i, m);
        second.set(i, v);
    }
}
