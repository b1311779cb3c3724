// The kernels' arguments, loops and reductions. A block is whole warps along x.

// ../emulator.cpp has its own of these two.
#ifndef KERNEL
#define KERNEL(name, most_threads, ...) extern "C" __global__ void __launch_bounds__(most_threads) name(__VA_ARGS__)
#define REQUIRE(condition)
#endif

#define INLINE __device__ __forceinline__

// 0 to n, shared out among the threads of the block; or among those of the grid.
#define ACROSS(i, n) for (Int i = threadIdx.x; i < (n); i += blockDim.x)
#define EVERY(i, n) for (Int i = Int(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += Int(gridDim.x) * blockDim.x)

typedef long long Int;

constexpr int WARP = 32;
// In a list of rows or slots, no row.
constexpr unsigned NONE = 0xffffffffu;

// Rounds to the nearest bf16, and a tie to the even one.
INLINE unsigned short to_bf16(float value) {
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A tensor of f32 or, if `narrow`, of bf16. One that was left out has no size. Its layout is `Arg::words`.
struct Floats {
    void* data;
    Int size;
    Int narrow;

    INLINE float operator[](Int at) const {
        REQUIRE(0 <= at && at < size);
        return narrow ? __uint_as_float(unsigned(((const unsigned short*)data)[at]) << 16) : ((const float*)data)[at];
    }

    INLINE void set(Int at, float value) const {
        REQUIRE(0 <= at && at < size);
        if (narrow) {
            ((unsigned short*)data)[at] = to_bf16(value);
        } else {
            ((float*)data)[at] = value;
        }
    }

    // Eight values from a multiple of eight, in loads of 16 bytes.
    INLINE void eight(Int at, float* values) const {
        REQUIRE(0 <= at && at + 8 <= size && at % 8 == 0 && (unsigned long long)data % 16 == 0);
        if (narrow) {
            uint4 loaded = ((const uint4*)data)[at >> 3];
            unsigned pairs[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
            for (int i = 0; i < 4; i++) {
                values[2 * i] = __uint_as_float(pairs[i] << 16);
                values[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000u);
            }
        } else {
            for (int half = 0; half < 2; half++) {
                uint4 loaded = ((const uint4*)data)[(at >> 2) + half];
                unsigned words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
                for (int i = 0; i < 4; i++) values[4 * half + i] = __uint_as_float(words[i]);
            }
        }
    }
};

// A tensor of u32, laid out likewise.
struct Ids {
    const unsigned* data;
    Int size;
    Int unused;

    INLINE Int operator[](Int at) const {
        REQUIRE(0 <= at && at < size);
        return data[at];
    }

    // With the list left out, each index stands for itself.
    INLINE Int or_same(Int at) const { return size ? (*this)[at] : at; }
};

INLINE Int smaller(Int a, Int b) { return a < b ? a : b; }

struct Sum {
    INLINE float operator()(float a, float b) const { return a + b; }
};

// Passes over NaN.
struct Max {
    INLINE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every thread of the warp must call it, and each gets the result.
template <class Join>
INLINE float over_warp(Join join, float value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = join(value, __shfl_xor_sync(0xffffffffu, value, distance));
    }
    return value;
}

// Each warp's result, until the next call. Every thread of the block must call it.
template <class Join>
INLINE const float* by_warp(Join join, float value) {
    __shared__ float results[WARP];
    value = over_warp(join, value);
    __syncthreads();
    if (threadIdx.x % WARP == 0) results[threadIdx.x / WARP] = value;
    __syncthreads();
    return results;
}

// Every thread of the block must call it, and each gets the result.
template <class Join>
INLINE float over_block(Join join, float value) {
    const float* results = by_warp(join, value);
    value = results[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = join(value, results[warp]);
    return value;
}

// softmax(factor · x) of the values from `start`.
struct Softmax {
    Floats x;
    Int start;
    float factor, most, total;

    // Over `count` values. Every thread of the block must call it.
    INLINE static Softmax of(Floats x, Int start, Int count, float factor) {
        float most = -INFINITY, total = 0;
        ACROSS(i, count) most = fmaxf(most, x[start + i]);
        most = over_block(Max(), most);
        ACROSS(i, count) total += expf((x[start + i] - most) * factor);
        return {x, start, factor, most, over_block(Sum(), total)};
    }

    INLINE float exponent(Int i) const { return (x[start + i] - most) * factor; }
    INLINE float probability(Int i) const { return expf(exponent(i)) * (1 / total); }
    INLINE float log_probability(Int i) const { return exponent(i) - logf(total); }
};
