// A boolean or additive mask, read where it lies: it is never broadcast in memory.
#pragma once

#include <cmath>
#include <vector>

#include "softmax/tiling.cuh"

namespace ctf::softmax_kernels {

struct Mask {
  // Axes of size 1 are dropped, so a tensor with more than this would hold 2^41 elements.
  static constexpr int kMaxRank = 40;

  const void* data;
  bool is_bool;
  int rank;  // Of the axes that number the lines, innermost first.
  int64_t stride_along;
  int64_t sizes[kMaxRank], strides[kMaxRank];

  __device__ __forceinline__ int64_t origin(int64_t line) const {
    int64_t offset = 0;
#pragma unroll 1
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t rest = quotient(line, sizes[axis]);
      offset += (line - rest * sizes[axis]) * strides[axis];
      line = rest;
    }
    return offset;
  }

  // Where the mask of each side of a thread's pairs starts.
  __device__ __forceinline__ Pair<int64_t> origins(const Cursor& cursor) const {
    if (data == nullptr) return {};
    const int64_t first = origin(cursor.line);
    const int gap = cursor.tiling.gap;
    return {{first, cursor.tiling.rows() ? first + gap * stride_along : origin(cursor.line + gap)}};
  }

  // What is added to each logit: -inf for one that is masked, or outside the tensor.
  __device__ __forceinline__ void read(const Span& span, const Pair<int64_t>& origins,
                                       float (&biases)[kPairs][2]) const {
    if (data == nullptr) {
      fill(span, biases, [](int, int) { return 0.f; });
      return;
    }
    const auto offset = [&](int pair, int side) {
      return origins.at[side] + span.position * stride_along + pair * (span.tiling.step * stride_along);
    };
    if (is_bool) {
      const auto* keeps = static_cast<const uint8_t*>(data);
      fill(span, biases, [&](int pair, int side) { return keeps[offset(pair, side)] ? 0.f : -INFINITY; });
    } else {
      fill(span, biases, [&](int pair, int side) { return static_cast<const float*>(data)[offset(pair, side)]; });
    }
  }

  template <class Bias>
  __device__ __forceinline__ static void fill(const Span& span, float (&biases)[kPairs][2], Bias bias) {
#pragma unroll
    for (int index = 0; index < 2 * kPairs; ++index) {
      const int pair = index / 2, side = index % 2;
      biases[pair][side] = span.inside(pair, side) ? bias(pair, side) : -INFINITY;
    }
  }
};

inline Mask describe_mask(const void* data, bool is_bool, const std::vector<int64_t>& sizes,
                          const std::vector<int64_t>& strides, int along) {
  Mask mask = {data, is_bool};
  if (data == nullptr) return mask;
  mask.stride_along = strides.at(along);
  for (int axis = static_cast<int>(sizes.size()) - 1; axis >= 0; --axis) {
    if (axis == along || sizes[axis] == 1) continue;
    const int last = mask.rank - 1;
    if (last >= 0 && strides.at(axis) == mask.sizes[last] * mask.strides[last]) {
      mask.sizes[last] *= sizes[axis];
    } else {
      mask.sizes[mask.rank] = sizes[axis];
      mask.strides[mask.rank++] = strides.at(axis);
    }
  }
  return mask;
}

}  // namespace ctf::softmax_kernels
