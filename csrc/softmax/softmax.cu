#include "softmax/api.h"
#include "softmax/kernels.cuh"

namespace ctf {
namespace {

using namespace softmax_kernels;

struct Call {
  int64_t outer, length, inner;
  const float2* first;
  const void* grad;
  void* result;
  Mask mask;
  float* workspace;
  cudaStream_t stream;
};

template <class Pass>
int64_t run(const Call& call) {
  const bool pointers_aligned = aligned(call.first, call.grad, call.result);
  const Tiling tiling = plan_tiling(call.outer, call.length, call.inner, pointers_aligned, kMostResidentThreads<Pass>);
  const Problem<Pass> problem = {call.first, static_cast<const typename Pass::Grad*>(call.grad),
                                 static_cast<typename Pass::Result*>(call.result), tiling, call.mask};
  const Launch shape = {{ceil_div(tiling.tiles, tiling.tiles_per_block), tiling.splits},
                        {tiling.threads(), tiling.tiles_per_block},
                        call.stream};
  auto* partials = reinterpret_cast<Summary<Pass>*>(call.workspace);
  if (tiling.chunks == 1) {
    launch(resident<Pass>, shape, problem);
  } else if (tiling.splits == 1) {
    launch(streamed<Pass>, shape, problem, Stage::kWhole, partials);
  } else if (partials == nullptr) {
    return tiling.tiles * tiling.splits * tiling.width * (sizeof(Summary<Pass>) / sizeof(float));
  } else {
    launch(streamed<Pass>, shape, problem, Stage::kSummarize, partials);
    launch(streamed<Pass>, shape, problem, Stage::kFinish, partials);
  }
  return 0;
}

}  // namespace

int64_t softmax(SoftmaxPass pass, std::vector<int64_t> sizes, int axis, const float2* first, const void* grad,
                void* result, const void* mask, bool mask_is_bool, std::vector<int64_t> mask_strides,
                float* workspace, cudaStream_t stream) {
  int64_t outer = 1, inner = 1;
  for (int other = 0; other < static_cast<int>(sizes.size()); ++other) {
    if (other != axis) (other < axis ? outer : inner) *= sizes[other];
  }
  const int64_t length = sizes.at(axis);
  if (outer * length * inner == 0) return 0;
  const Mask described = describe_mask(mask, mask_is_bool, sizes, mask_strides, axis);
  const Call call = {outer, length, inner, first, grad, result, described, workspace, stream};
  switch (pass) {
    case SoftmaxPass::kSplit: return run<Split>(call);
    case SoftmaxPass::kPhase: return run<Phase>(call);
    case SoftmaxPass::kMagnitude: return run<Magnitude>(call);
    case SoftmaxPass::kSplitBackward: return run<SplitBackward>(call);
    case SoftmaxPass::kPhaseBackward: return run<PhaseBackward>(call);
    case SoftmaxPass::kMagnitudeBackward: return run<MagnitudeBackward>(call);
  }
  throw std::invalid_argument("unknown softmax pass");
}

}  // namespace ctf
