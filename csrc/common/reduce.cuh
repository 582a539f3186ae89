// Reductions of any trivially copyable type over lanes, warps and blocks.
//
// `combine(earlier, later)` need only be associative: it sees values in thread order, in a fixed tree. Every
// thread of a group gets the same bits back. Blocks hold whole warps, and no lane of a warp may skip a call.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/launch.cuh"

namespace ctf {

constexpr unsigned kAllLanes = 0xffffffffu;

struct Sum {
  template <class T>
  __device__ __forceinline__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
  __device__ __forceinline__ float2 operator()(float2 a, float2 b) const { return {a.x + b.x, a.y + b.y}; }
};

__device__ __forceinline__ int thread_rank() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// A value as 32-bit words: what a shuffle moves, and free of constructors, which __shared__ forbids.
template <class T>
struct Words {
  static_assert(std::is_trivially_copyable<T>::value, "values are moved as raw words");
  static constexpr int kCount = (sizeof(T) + 3) / 4;
  unsigned words[kCount];

  __device__ __forceinline__ static Words of(const T& value) {
    Words packed = {};
    memcpy(packed.words, &value, sizeof(T));
    return packed;
  }

  __device__ __forceinline__ void copy_to(T& value) const { memcpy(static_cast<void*>(&value), words, sizeof(T)); }
};

// The value that lane `source` of this warp holds.
template <class T>
__device__ __forceinline__ T shuffle(T value, int source) {
  Words<T> packed = Words<T>::of(value);
#pragma unroll
  for (int word = 0; word < Words<T>::kCount; ++word) {
    packed.words[word] = __shfl_sync(kAllLanes, packed.words[word], source);
  }
  packed.copy_to(value);
  return value;
}

// Over each run of `width` lanes, a power of two up to 32.
template <class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine, int width = kWarpSize) {
  const int lane = thread_rank() % kWarpSize;
#pragma unroll
  for (int offset = 1; offset < kWarpSize; offset *= 2) {
    if (offset < width) value = combine(value, shuffle(value, lane ^ offset));
  }
  // Only a run's first lane has combined in thread order.
  return shuffle(value, lane & -width);
}

// Over each run of `width` threads: a power of two up to 32, or a multiple of 32 that divides the block.
// Above 32 it is a barrier, so the whole block must call it.
template <class T, class Combine>
__device__ __forceinline__ T group_reduce(T value, Combine combine, int width) {
  if (width <= kWarpSize) return warp_reduce(value, combine, width);
  __shared__ Words<T> partials[kMaxBlockSize / kWarpSize];
  const int lane = thread_rank() % kWarpSize, warp = thread_rank() / kWarpSize, warps = width / kWarpSize;
  value = warp_reduce(value, combine);
  if (lane == 0) partials[warp] = Words<T>::of(value);
  __syncthreads();
  if (lane < warps) partials[warp - warp % warps + lane].copy_to(value);
  __syncthreads();  // The next call writes to the same partials.
  for (int offset = 1; offset < warps; offset *= 2) {
    const T later = shuffle(value, lane ^ offset);
    if ((lane ^ offset) < warps) value = combine(value, later);
  }
  return shuffle(value, 0);
}

template <class T, class Combine>
__device__ __forceinline__ T block_reduce(T value, Combine combine) {
  return group_reduce(value, combine, blockDim.x * blockDim.y * blockDim.z);
}

}  // namespace ctf
