// The two kernels that run any pass of passes.cuh, on the tiles of tiling.cuh.
#pragma once

#include <cfloat>

#include "common/reduce.cuh"
#include "softmax/mask.cuh"
#include "softmax/passes.cuh"

namespace ctf::softmax_kernels {

__device__ __forceinline__ float2 operator*(float2 a, float2 b) { return {a.x * b.x, a.y * b.y}; }
__device__ __forceinline__ float2 operator*(float2 a, float b) { return {a.x * b, a.y * b}; }

constexpr float kLog2E = 1.44269504f;

__device__ __forceinline__ float weight_of(float logit, float peak) { return exp2f((logit - peak) * kLog2E); }
__device__ __forceinline__ float2 weight_of(float2 logit, float2 peak) {
  return {weight_of(logit.x, peak.x), weight_of(logit.y, peak.y)};
}

struct Larger {
  __device__ __forceinline__ float operator()(float a, float b) const { return fmaxf(a, b); }
  __device__ __forceinline__ float2 operator()(float2 a, float2 b) const { return {fmaxf(a.x, b.x), fmaxf(a.y, b.y)}; }
};

// Peaks start here, not at -inf, so that a masked logit has weight exp(-inf), never exp(NaN).
__device__ __forceinline__ void set_lowest(float& peak) { peak = -FLT_MAX; }
__device__ __forceinline__ void set_lowest(float2& peak) { peak = {-FLT_MAX, -FLT_MAX}; }

// Combines each line's values over the tile, and tells all its threads. `combine` is commutative.
template <class T, class Combine>
__device__ __forceinline__ Pair<T> reduce_lines(Pair<T> pair, Combine combine, const Tiling& tiling) {
  if (tiling.rows()) {
    const T all = group_reduce(combine(pair.at[0], pair.at[1]), combine, tiling.depth);
    return {{all, all}};
  }
  const auto merge = [&](const Pair<T>& a, const Pair<T>& b) {
    return Pair<T>{{combine(a.at[0], b.at[0]), combine(a.at[1], b.at[1])}};
  };
  const int rank = thread_rank(), threads = tiling.threads();
  for (int offset = tiling.width; offset < min(threads, kWarpSize); offset *= 2) {
    pair = merge(pair, shuffle(pair, rank % kWarpSize ^ offset));
  }
  if (threads <= kWarpSize) return pair;
  // Each warp leaves `width` pairs. Tiles of over 256 threads are at most 8 wide.
  __shared__ Pair<T> partials[kUsualBlockSize];
  if (rank % kWarpSize < tiling.width) partials[rank / kWarpSize * tiling.width + tiling.lane()] = pair;
  __syncthreads();
  const int warps = threads / kWarpSize;
  const Pair<T>* mine = partials + threadIdx.y * warps * tiling.width + tiling.lane();
  pair = mine[0];
#pragma unroll 1
  for (int warp = 1; warp < warps; ++warp) pair = merge(pair, mine[warp * tiling.width]);
  __syncthreads();  // The next call writes to the same partials.
  return pair;
}

// What is known of a thread's two lines, or halves of a line: the sums are of weights relative to the peak.
template <class Pass>
struct Summary {
  Pair<typename Pass::Logit> peak;
  Pair<typename Pass::Sums> sums;

  __device__ __forceinline__ Summary() : sums{} {
    set_lowest(peak.at[0]);
    set_lowest(peak.at[1]);
  }

  __device__ __forceinline__ void raise_peak(const Pair<typename Pass::Logit>& other) {
    if constexpr (Pass::kHasLogits) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const auto raised = Larger{}(peak.at[side], other.at[side]);
        sums.at[side] = sums.at[side] * weight_of(peak.at[side], raised);
        peak.at[side] = raised;
      }
    }
  }

  __device__ __forceinline__ void add(const Pair<typename Pass::Sums>& more) {
    sums = {{Sum{}(sums.at[0], more.at[0]), Sum{}(sums.at[1], more.at[1])}};
  }

  __device__ __forceinline__ void merge(Summary other) {
    raise_peak(other.peak);
    other.raise_peak(peak);
    add(other.sums);
  }

  __device__ __forceinline__ void reduce(const Tiling& tiling) {
    if constexpr (Pass::kHasLogits) raise_peak(reduce_lines(peak, Larger{}, tiling));
    sums = reduce_lines(sums, Sum{}, tiling);
  }
};

template <class Pass>
struct Problem {
  const float2* first;
  const typename Pass::Grad* grad;
  typename Pass::Result* result;
  Tiling tiling;
  Mask mask;
};

// A thread's share of one chunk, in registers.
template <class Pass>
struct Chunk {
  using Logit = typename Pass::Logit;
  using Sums = typename Pass::Sums;

  typename Pass::Element elements[kPairs][2];
  Logit weights[kPairs][2] = {};

  __device__ __forceinline__ Chunk(const Problem<Pass>& problem, const Span& span, const Pair<int64_t>& mask_origins) {
    // All loads are issued before the first is used.
    Pack<float2, 2> values[kPairs];
    Pack<typename Pass::Grad, 2> grads[kPairs] = {};
    float biases[kPairs][2] = {};
    span.read(problem.first, values);
    if constexpr (Pass::kIsBackward) span.read(problem.grad, grads);
    if constexpr (Pass::kHasLogits) problem.mask.read(span, mask_origins, biases);
#pragma unroll
    for (int index = 0; index < 2 * kPairs; ++index) {
      const int pair = index / 2, side = index % 2;
      elements[pair][side] = Pass::prepare(values[pair][side], grads[pair][side], biases[pair][side]);
    }
  }

  __device__ __forceinline__ Pair<Logit> peak() const {
    Pair<Logit> peak = Summary<Pass>().peak;
    if constexpr (Pass::kHasLogits) {
#pragma unroll
      for (int index = 0; index < 2 * kPairs; ++index) {
        peak.at[index % 2] = Larger{}(peak.at[index % 2], elements[index / 2][index % 2].logit);
      }
    }
    return peak;
  }

  // Sets the weights, and returns the sums of their terms.
  __device__ __forceinline__ Pair<Sums> weigh(const Pair<Logit>& peak) {
    Pair<Sums> sums = {};
#pragma unroll
    for (int index = 0; index < 2 * kPairs; ++index) {
      const int pair = index / 2, side = index % 2;
      if constexpr (Pass::kHasLogits) weights[pair][side] = weight_of(elements[pair][side].logit, peak.at[side]);
      sums.at[side] = Sum{}(sums.at[side], Pass::terms(elements[pair][side], weights[pair][side]));
    }
    return sums;
  }

  __device__ __forceinline__ void write(const Problem<Pass>& problem, const Span& span, const Pair<Sums>& sums) const {
    const Share share = {problem.mask.data != nullptr};
    const Sums concluded[2] = {Pass::conclude(sums.at[0], share), Pass::conclude(sums.at[1], share)};
    Pack<typename Pass::Result, 2> results[kPairs];
#pragma unroll
    for (int index = 0; index < 2 * kPairs; ++index) {
      const int pair = index / 2, side = index % 2;
      results[pair][side] = Pass::finish(elements[pair][side], weights[pair][side], concluded[side]);
    }
    span.write(problem.result, results);
  }
};

// A tile of 1024 threads leaves each 64 registers.
template <class Pass>
constexpr int kMostResidentThreads = sizeof(typename Pass::Element) > 16 ? 512 : 1024;

// Each tile reads its lines once, holds them in registers, and writes their results.
template <class Pass>
__global__ void __launch_bounds__(kMostResidentThreads<Pass>) resident(const __grid_constant__ Problem<Pass> problem) {
  const Cursor cursor(problem.tiling);
  const Span span = cursor.span(0);
  Chunk<Pass> chunk(problem, span, problem.mask.origins(cursor));
  auto peak = chunk.peak();
  if constexpr (Pass::kHasLogits) peak = reduce_lines(peak, Larger{}, problem.tiling);
  chunk.write(problem, span, reduce_lines(chunk.weigh(peak), Sum{}, problem.tiling));
}

enum class Stage { kWhole, kSummarize, kFinish };

// Block (tile, split) takes every `splits`-th chunk of a tile's lines. It summarizes them online, then reads them
// again to write their results. Where blocks share a tile, those stages are two launches, joined by `partials`.
template <class Pass>
__global__ void __launch_bounds__(kUsualBlockSize, 2)
    streamed(const __grid_constant__ Problem<Pass> problem, Stage stage, Summary<Pass>* partials) {
  const Tiling& tiling = problem.tiling;
  const Cursor cursor(tiling);
  const Pair<int64_t> mask_origins = problem.mask.origins(cursor);
  const auto partial = [&](int split) -> Summary<Pass>& {
    return partials[(int64_t{blockIdx.x} * tiling.splits + split) * tiling.width + tiling.lane()];
  };

  Summary<Pass> summary;
  if (stage == Stage::kFinish) {
    for (int split = cursor.level; split < tiling.splits; split += tiling.depth) summary.merge(partial(split));
    if (tiling.rows()) summary.sums.at[1] = {};  // Both sides hold the whole of a row's partial.
  } else {
    for (int64_t index = blockIdx.y; index < tiling.chunks; index += tiling.splits) {
      Chunk<Pass> chunk(problem, cursor.span(index), mask_origins);
      summary.raise_peak(chunk.peak());
      summary.add(chunk.weigh(summary.peak));
    }
  }
  summary.reduce(tiling);
  if (stage == Stage::kSummarize) {
    if (cursor.level == 0) partial(blockIdx.y) = summary;
    return;
  }
  // Backwards, because the chunks read last are the likeliest to be in L2 still.
  for (int64_t index = tiling.chunks - 1 - blockIdx.y; index >= 0; index -= tiling.splits) {
    Chunk<Pass> chunk(problem, cursor.span(index), mask_origins);
    chunk.weigh(summary.peak);
    chunk.write(problem, cursor.span(index), summary.sums);
  }
}

}  // namespace ctf::softmax_kernels
