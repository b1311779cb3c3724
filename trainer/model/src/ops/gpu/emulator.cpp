// For tests: the kernels compiled for the CPU, and the one cuBLAS function that the ops call.
//
// Each thread of a block is a fibre that runs until it waits at a barrier or a shuffle. A warp runs as far ahead of the
// others as it can, and `reversed` turns round the order of blocks, warps and lanes, so that a race changes the result.

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace emulator {

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Fibre {
    State state;
    float offered;
    int distance;
    jmp_buf resume;
    std::unique_ptr<char[]> stack;
};

struct Kernel {
    unsigned most_threads;
    // A letter for each parameter.
    std::string signature;
    std::function<void(void**)> call;
};

static std::map<std::string, Kernel> kernels;
static std::function<void()> body;
static Fibre fibres[1024];
static jmp_buf scheduler;
static const char* fault;

}  // namespace emulator

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;
struct alignas(16) uint4 { unsigned x, y, z, w; };

namespace emulator {

__attribute__((noinline)) static void wait(State state) {
    fibres[threadIdx.x].state = state;
    if (!_setjmp(fibres[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static void fibre_main() {
    for (;;) {
        wait(DONE);
        body();
    }
}

__attribute__((noinline)) static void fail(const char* message) {
    fault = message;
    wait(DONE);
}

// Runs a thread until it waits. A fibre's first run only takes it to the top of its loop.
__attribute__((noinline)) static void run(unsigned thread) {
    Fibre& fibre = fibres[threadIdx.x = thread];
    if (_setjmp(scheduler)) return;
    if (fibre.stack) _longjmp(fibre.resume, 1);
    constexpr size_t STACK = 1 << 15;
    ucontext_t context;
    getcontext(&context);
    fibre.stack.reset(new char[STACK]);
    context.uc_stack.ss_sp = fibre.stack.get();
    context.uc_stack.ss_size = STACK;
    makecontext(&context, fibre_main, 0);
    setcontext(&context);
}

static unsigned count(unsigned first, unsigned size, State state) {
    unsigned found = 0;
    for (unsigned thread = first; thread < first + size; thread++) found += fibres[thread].state == state;
    return found;
}

static void run_warp(unsigned first, bool reversed) {
    for (;;) {
        for (unsigned lane = 0; lane < 32 && !fault; lane++) run(first + (reversed ? 31 - lane : lane));
        unsigned shuffling = count(first, 32, AT_SHUFFLE);
        if (fault || shuffling == 0) return;
        if (shuffling < 32) return void(fault = "only some lanes of a warp reach a shuffle");
        float offers[32];
        for (unsigned lane = 0; lane < 32; lane++) offers[lane] = fibres[first + lane].offered;
        for (unsigned lane = 0; lane < 32; lane++) {
            fibres[first + lane].offered = offers[lane ^ fibres[first + lane].distance];
        }
    }
}

static void run_block(bool reversed) {
    for (unsigned threads = blockDim.x; !fault;) {
        for (unsigned first = 0; first < threads; first += 32) {
            run_warp(reversed ? threads - 32 - first : first, reversed);
        }
        unsigned done = count(0, threads, DONE);
        if (fault || done == threads) return;
        if (done > 0) fault = "only some threads of a block reach a barrier";
    }
}

template <class T>
constexpr char letter = T::unknown_parameter_type;

template <class... Args, size_t... I>
void call(void (*kernel)(Args...), void** args, std::index_sequence<I...>) {
    kernel(*static_cast<Args*>(args[I])...);
}

template <class... Args>
bool enrol(const char* name, unsigned most_threads, void (*kernel)(Args...)) {
    auto unpack = [kernel](void** args) { call(kernel, args, std::index_sequence_for<Args...>()); };
    kernels[name] = {most_threads, {letter<Args>...}, unpack};
    return true;
}

}  // namespace emulator

static void __syncthreads() { emulator::wait(emulator::AT_BARRIER); }

static float __shfl_xor_sync(unsigned, float value, int distance) {
    emulator::Fibre& fibre = emulator::fibres[threadIdx.x];
    fibre.offered = value;
    fibre.distance = distance;
    emulator::wait(emulator::AT_SHUFFLE);
    return fibre.offered;
}

template <class To, class From>
static To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

struct Floats;
struct Ids;
template <> constexpr char emulator::letter<Floats> = 'F';
template <> constexpr char emulator::letter<Ids> = 'U';
template <> constexpr char emulator::letter<long long> = 'i';
template <> constexpr char emulator::letter<float> = 'f';

#define __float_as_uint same_bits<unsigned, float>
#define __uint_as_float same_bits<float, unsigned>
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define REQUIRE(condition) ((condition) ? void() : emulator::fail("not so: " #condition))
#define KERNEL(name, most_threads, ...)                                       \
    static void name(__VA_ARGS__);                                            \
    static bool name##_enrolled = emulator::enrol(#name, most_threads, name); \
    static void name(__VA_ARGS__)

#include "kernels/all.cu"

// Returns what went wrong, or null. In `signature`, `-` is a tensor that is left out. One call at a time.
extern "C" const char* emulate_launch(const char* name, const char* signature, unsigned x, unsigned y, unsigned threads,
                                      void** args, bool reversed) {
    using namespace emulator;
    if (!kernels.count(name)) return "there is no such kernel";
    const Kernel& kernel = kernels[name];
    if (strlen(signature) != kernel.signature.size()) return "the number of arguments is wrong";
    for (char declared : kernel.signature) {
        char given = *signature++;
        if (given != declared && !(given == '-' && isupper(declared))) return "an argument has the wrong type";
    }
    if (threads == 0 || threads % 32 || threads > kernel.most_threads) return "the block's size is not allowed";
    if (x == 0 || x >= 1u << 31 || y == 0 || y >= 1u << 16) return "the grid's size is not allowed";

    // After a fault the fibres are stuck in the middle of a kernel, so they are made anew.
    for (Fibre& fibre : fibres) {
        if (fault) fibre.stack.reset();
    }
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibres[thread].stack) run(thread);
    }
    fault = nullptr;
    body = [&] { kernel.call(args); };
    gridDim = {x, y};
    blockDim = {threads, 1};
    for (size_t blocks = size_t(x) * y, i = 0; i < blocks && !fault; i++) {
        size_t block = reversed ? blocks - 1 - i : i;
        blockIdx = {unsigned(block % x), unsigned(block / x)};
        run_block(reversed);
    }
    return fault;
}

// A column-major operand of `cublasGemmStridedBatchedEx`. The size of `values` reaches to the end of its allocation.
struct Operand {
    Floats values;
    Int transposed, leading, stride;

    Int place(Int matrix, Int row, Int column) const {
        return matrix * stride + (transposed ? column + row * leading : row + column * leading);
    }

    bool holds(Int batch, Int rows, Int columns) const {
        return leading >= (transposed ? columns : rows) && place(batch - 1, rows - 1, columns - 1) < values.size;
    }
};

// Returns what went wrong, or null. As in cuBLAS, c is not read if beta is 0.
extern "C" const char* emulate_gemm(int m, int n, int k, int batch, const Operand* operands, float beta) {
    const Operand &a = operands[0], &b = operands[1], &c = operands[2];
    if (m < 1 || n < 1 || k < 1 || batch < 1) return "a size is not positive";
    if (a.values.narrow != b.values.narrow || c.values.narrow || c.transposed) return "the types are not supported";
    if (!a.holds(batch, m, k) || !b.holds(batch, k, n) || !c.holds(batch, m, n)) return "an operand is too small";
    std::vector<float> left(size_t(m) * k), sums(m);
    for (int matrix = 0; matrix < batch; matrix++) {
        for (int l = 0; l < k; l++) {
            for (int i = 0; i < m; i++) left[size_t(l) * m + i] = a.values[a.place(matrix, i, l)];
        }
        for (int j = 0; j < n; j++) {
            for (int i = 0; i < m; i++) sums[i] = beta == 0 ? 0 : beta * c.values[c.place(matrix, i, j)];
            for (int l = 0; l < k; l++) {
                float factor = b.values[b.place(matrix, l, j)];
                for (int i = 0; i < m; i++) sums[i] += left[size_t(l) * m + i] * factor;
            }
            for (int i = 0; i < m; i++) c.values.set(c.place(matrix, i, j), sums[i]);
        }
    }
    return nullptr;
}
