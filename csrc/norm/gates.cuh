// A fused CReLU's memory of which parts it let through: one bit a part, two complex values to a byte.
#pragma once

#include "common/access.cuh"
#include "common/launch.cuh"

namespace ctf::norm {

// Unlike fmaxf, this passes NaN on.
__device__ __forceinline__ float2 crelu(float2 value) {
  return {value.x <= 0 ? 0.f : value.x, value.y <= 0 ? 0.f : value.y};
}

__device__ __forceinline__ unsigned gate_bits(float2 output) { return (output.x != 0) | (output.y != 0) << 1; }

// N gradients with their gates, which are all open if there was no CReLU. Gating is a step of its own, so that
// several loads can be under way before any is waited for.
template <int N>
struct GatedPack {
  Pack<float2, N> grads;
  unsigned byte;

  __device__ __forceinline__ static GatedPack at(const float2* grad, const uint8_t* gates, int64_t offset) {
    return {load<N>(grad + offset), gates ? gates[offset >> 1] : 15u};
  }

  __device__ __forceinline__ Pack<float2, N> gated(int64_t offset) const {
    Pack<float2, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const unsigned bits = byte >> 2 * (N == 1 ? offset & 1 : i);
      pack[i] = {bits & 1 ? grads[i].x : 0.f, bits & 2 ? grads[i].y : 0.f};
    }
    return pack;
  }
};

// One thread fills one byte from a dense output. Needed only where no thread held both of the byte's values.
__global__ void record_gates(const float2* output, int64_t elements, uint8_t* gates) {
  const int64_t byte = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (2 * byte >= elements) return;
  const unsigned second = 2 * byte + 1 < elements ? gate_bits(output[2 * byte + 1]) : 0;
  gates[byte] = gate_bits(output[2 * byte]) | second << 2;
}

}  // namespace ctf::norm
