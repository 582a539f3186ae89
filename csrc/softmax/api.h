// The launchers of the softmax kernels.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <vector>

namespace ctf {

// What `first`, `grad` and `result` are in each pass. The magnitude softmax and its `grad` are real.
enum class SoftmaxPass {
  kSplit,              // input, unused, output
  kPhase,              // the same
  kMagnitude,          // the same
  kSplitBackward,      // output, its gradient, the input's gradient
  kPhaseBackward,      // input, the output's gradient, the input's gradient
  kMagnitudeBackward,  // the same
};

// One pass along `axis` of contiguous tensors of shape `sizes`. `mask` is null, or holds bools or floats at
// `mask_strides`, which are 0 where it is broadcast.
//
// Returns 0 once it has launched. If it needs a workspace and was given none, it returns how many floats.
int64_t softmax(SoftmaxPass pass, std::vector<int64_t> sizes, int axis, const float2* first, const void* grad,
                void* result, const void* mask, bool mask_is_bool, std::vector<int64_t> mask_strides,
                float* workspace, cudaStream_t stream);

template <class Def>
void export_softmax(Def def) {
  def("softmax", softmax);
}

}  // namespace ctf
