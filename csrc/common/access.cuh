// Moving several adjacent values in one aligned access of up to 16 bytes.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace ctf {

constexpr int kWidestAccess = 16;

// Pack<float2, 2> is two complex values in 16 bytes; Pack<float2, 1> is what any complex tensor allows.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  static_assert(sizeof(T) * N <= kWidestAccess, "no single access is this wide");
  T values[N];

  __device__ __forceinline__ T& operator[](int index) { return values[index]; }
  __device__ __forceinline__ const T& operator[](int index) const { return values[index]; }
};

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load(const T* address) {
  return *reinterpret_cast<const Pack<T, N>*>(address);
}

template <int N, class T>
__device__ __forceinline__ void store(T* address, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(address) = pack;
}

// For global memory only. Unlike `store`, nvcc cannot split it to share code with a narrower branch.
template <int N, class T>
__device__ __forceinline__ void store_global(T* address, const Pack<T, N>& pack) {
  using Wide = std::conditional_t<sizeof pack == 16, float4, float2>;
  static_assert(sizeof(Wide) == sizeof pack, "packs of 8 or 16 bytes");
  Wide wide;
  memcpy(&wide, &pack, sizeof pack);
  __stwb(reinterpret_cast<Wide*>(address), wide);
}

// Whether every pointer allows 16-byte accesses. A null one does.
template <class... T>
bool aligned(const T*... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % kWidestAccess == 0) && ...);
}

}  // namespace ctf
