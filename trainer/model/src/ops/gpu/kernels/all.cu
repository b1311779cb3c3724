// Every kernel, as one module. What each computes is defined by the op that launches it, in ../../mod.rs.
//
// All arithmetic is f32, and every sum has a fixed order: there are no atomics.

#include "common.cuh"

#include "attention.cuh"
#include "cache.cuh"
#include "draw.cuh"
#include "elements.cuh"
#include "rows.cuh"
