// The launchers of the norm kernels. complextorch_fast/ops/norm/problem.py describes the problem and its
// statistics, and buffers.py each tensor. A tensor that a call has no use for is null.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

namespace ctf {

// samples, channels, positions, groups, last, across_samples, frozen, isotropic. No size is 0.
using NormShape = std::array<int64_t, 8>;

// A backward pass can stop once it has written `means`, and go on from them.
enum class NormStage { kWhole, kMeans, kInputGradient };

// Enough for either pass on the current device.
int64_t norm_workspace_bytes(NormShape shape);

void norm_forward(NormShape shape, double eps, const float2* input, const float2* addend, const float2* residual,
                  const float* weight, const float* bias, const double* given, float2* output, float2* total,
                  double* moments, double* whitening, uint8_t* gates, char* workspace, cudaStream_t stream);

void norm_backward(NormShape shape, double eps, NormStage stage, const float2* grad, const float2* grad_total,
                   const float2* input, const float* weight, const double* whitening, const uint8_t* gates,
                   float2* grad_input, float2* grad_residual, float* grad_weight, float* grad_bias, double* means,
                   char* workspace, cudaStream_t stream);

template <class Def>
void export_norm(Def def) {
  def("norm_workspace_bytes", norm_workspace_bytes);
  def("norm_forward", norm_forward);
  def("norm_backward", norm_backward);
}

}  // namespace ctf
