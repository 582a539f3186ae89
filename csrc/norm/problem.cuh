// What every norm kernel is given: the problem, and the tensors of one pass.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace ctf::norm {

// (N, C, S), or (N, S, C) if `last`, with each sample's channels in `groups` groups.
struct Problem {
  int64_t samples, channels, positions, groups;
  bool last, across_samples, frozen, isotropic;
  double eps;
  int64_t width;        // The channels in a group.
  int64_t tables;       // The samples that have groups of their own.
  int64_t group_count;  // In all.
  int64_t group_size;
  double share;  // 1 / group_size.

  __device__ __forceinline__ int64_t first_element_of(int64_t group) const {
    return group / groups * channels * positions + group % groups * width * (last ? 1 : positions);
  }
};

struct Forward {
  const float2 *input, *addend, *residual;
  const float *weight, *bias;
  const double* given;
  float2 *output, *total;
  double *moments, *whitening;
  uint8_t* gates;
};

struct Backward {
  const float2 *grad, *grad_total, *input;
  const float* weight;
  const double* whitening;
  const uint8_t* gates;
  float2 *grad_input, *grad_residual;
  float *grad_weight, *grad_bias;
  double* means;
};

constexpr int power_of_two_at_least(int64_t count, int most) {
  int power = 1;
  while (power < count && power < most) power *= 2;
  return power;
}

}  // namespace ctf::norm
