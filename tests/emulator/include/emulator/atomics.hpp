// Atomics, fences, and loads and stores with cache hints. The blocks of a cooperative launch run on several OS threads.
#pragma once

#include <type_traits>

namespace emulator {

template <typename T, typename Change>
T update(T* address, const Change& change) {
  T before;
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  for (;;) {
    T after = change(before);
    if (__atomic_compare_exchange(address, &before, &after, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
      return before;
    }
  }
}

}  // namespace emulator

#define EMULATOR_ATOMIC(name, result)                                                                     \
  template <typename T>                                                                                   \
  T name(T* address, std::type_identity_t<T> value) {                                                     \
    return emulator::update(address, [value]([[maybe_unused]] T old) { return static_cast<T>(result); }); \
  }                                                                                                       \
  template <typename T>                                                                                   \
  T name##_block(T* address, std::type_identity_t<T> value) {                                             \
    return name(address, value);                                                                          \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, old < value ? value : old)
EMULATOR_ATOMIC(atomicAnd, (old & value))
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef EMULATOR_ATOMIC

template <typename T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return emulator::update(address, [=](T old) { return old == expected ? value : old; });
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }

#define EMULATOR_LOAD(name)  \
  template <typename T>      \
  T name(const T* address) { \
    return *address;         \
  }
EMULATOR_LOAD(__ldg)
EMULATOR_LOAD(__ldca)
EMULATOR_LOAD(__ldcs)
EMULATOR_LOAD(__ldlu)
#undef EMULATOR_LOAD

/// Kernels poll with these two, so the compiler must read again each time.
template <typename T>
T __ldcg(const T* address) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return *address;
}
template <typename T>
T __ldcv(const T* address) {
  return __ldcg(address);
}

#define EMULATOR_STORE(name)                             \
  template <typename T>                                  \
  void name(T* address, std::type_identity_t<T> value) { \
    *address = value;                                    \
  }
EMULATOR_STORE(__stcs)
EMULATOR_STORE(__stcg)
EMULATOR_STORE(__stwb)
EMULATOR_STORE(__stwt)
#undef EMULATOR_STORE
