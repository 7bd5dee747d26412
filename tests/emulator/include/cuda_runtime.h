// Stands in for the CUDA toolkit's header, so that a .cu file compiles as C++ and its kernels run on the CPU.
//
// Blocks run one after another, and a block's threads are fibers that run until they meet a barrier or a warp
// operation. That is the least lock-step order that CUDA allows, so a missing barrier usually shows as a wrong result.
// Accesses past the end of an allocation or of dynamic shared memory, misaligned accesses and deadlocks end the
// process.
#pragma once

// The C library declares some of CUDA's names, which the headers below replace by macros.
#include <math.h>

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static thread_local
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())

#include "emulator/atomics.hpp"
#include "emulator/collectives.hpp"
#include "emulator/float_intrinsics.hpp"
#include "emulator/integer_intrinsics.hpp"
#include "emulator/runtime.hpp"
