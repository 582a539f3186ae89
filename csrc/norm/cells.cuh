// Kernels in which a thread stays with one cell, or with two adjacent ones where channels are innermost, and so
// holds their whitening and weight in registers. They serve batch norm, channels-last input and very large groups,
// in either layout, and read the input once to sum it and once to map it.
//
// A thread moves packs of N complex values. A column is the packs of one cell, or of one pair of cells: `run`
// packs in a row, then a jump to the next run. A block takes `lanes` adjacent columns and one of their `splits`
// stretches, and the threads that share a column, its walkers, take turns along it.
#pragma once

#include <algorithm>

#include "norm/gates.cuh"
#include "norm/merge.cuh"

namespace ctf::norm {

constexpr int kPacksInFlight = 4;

struct Cells {
  static constexpr int kBlocksPerMultiprocessor = 16;
  // Fewer would not pay for a thread's set-up, and more would lose digits in its float32 sums.
  static constexpr int kFewestPacksPerWalker = 8, kMostPacksPerWalker = 256;

  bool channels_innermost;
  int lanes;
  int64_t columns, column_blocks, packs, run, run_stride, splits;

  static bool shape_allows_pairs(const Problem& problem) {
    return (problem.last || problem.positions == 1 ? problem.channels : problem.positions) % 2 == 0;
  }

  // The splits do not depend on the pack, so that the workspace can be sized before the pointers are known.
  Cells(const Problem& problem, int pack) {
    lay_out(problem, shape_allows_pairs(problem) ? 2 : 1);
    const int walkers = kBlock / lanes;
    const int64_t filling = multiprocessor_count() * kBlocksPerMultiprocessor / (problem.tables * column_blocks);
    splits = std::clamp(filling, ceil_div(packs, walkers * kMostPacksPerWalker),
                        ceil_div(packs, walkers * kFewestPacksPerWalker));
    lay_out(problem, pack);
  }

  Launch on(const Problem& problem, cudaStream_t stream) const {
    return {problem.tables * splits * column_blocks, kBlock, stream};
  }

 private:
  void lay_out(const Problem& problem, int pack) {
    channels_innermost = problem.last || problem.positions == 1;
    columns = channels_innermost ? problem.channels / pack : problem.channels;
    run = channels_innermost ? 1 : problem.positions / pack;
    run_stride = channels_innermost ? problem.channels : problem.channels * problem.positions;
    packs = (channels_innermost ? problem.positions : run) * (problem.across_samples ? problem.samples : 1);
    // Enough lanes that a warp reads whole cache lines.
    lanes = power_of_two_at_least(std::min(columns, run == 1 ? kWarpSize : ceil_div(8, run)), kWarpSize);
    column_blocks = ceil_div(columns, lanes);
  }
};

// One thread's way along its column.
template <int N>
struct Walk {
  int64_t table, split, column;
  bool has_column;

  // `backwards` starts with the blocks that the pass before left in the L2 cache.
  __device__ __forceinline__ Walk(const Problem& problem, const Cells& cells, bool backwards)
      : problem_(problem), cells_(cells) {
    const unsigned block = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const unsigned stretch = block / unsigned(cells.column_blocks);
    table = stretch / unsigned(cells.splits), split = stretch % unsigned(cells.splits);
    column = int64_t(block % unsigned(cells.column_blocks)) * cells.lanes + (threadIdx.x & (cells.lanes - 1));
    has_column = column < cells.columns;
    if (!has_column) column = 0;
  }

  __device__ __forceinline__ int64_t channel(int slot) const {
    return cells_.channels_innermost ? column * N + slot : column;
  }

  __device__ __forceinline__ int64_t group(int slot) const {
    return table * problem_.groups + channel(slot) / problem_.width;
  }

  __device__ __forceinline__ Whitening whitening(const double* all, int slot) const {
    return Whitening::load(all + group(slot), problem_.group_count);
  }

  // use(offset, fetch(offset)) for each pack, with several fetches under way at once.
  template <class Fetch, class Use>
  __device__ __forceinline__ void each(Fetch fetch, Use use) const {
    if (!has_column) return;
    const int walkers = kBlock / cells_.lanes;
    const int64_t run = cells_.run, stretch = ceil_div(cells_.packs, cells_.splits);
    const int64_t first = split * stretch + threadIdx.x / cells_.lanes, end = min(cells_.packs, (split + 1) * stretch);
    const int64_t step_in_run = walkers % run, step = walkers / run * cells_.run_stride + step_in_run * N;
    int64_t in_run = first % run;
    int64_t offset = table * problem_.channels * problem_.positions + first / run * cells_.run_stride + in_run * N +
                     column * (cells_.channels_innermost ? N : problem_.positions);
    for (int left = first < end ? int(end - first) : 0; left > 0; left -= kPacksInFlight * walkers) {
      int64_t offsets[kPacksInFlight];
      decltype(fetch(offset)) fetched[kPacksInFlight];
#pragma unroll
      for (int i = 0; i < kPacksInFlight; ++i) {
        if (i * walkers < left) fetched[i] = fetch(offset);
        offsets[i] = offset;
        offset += step, in_run += step_in_run;
        if (in_run >= run) offset += cells_.run_stride - run * N, in_run -= run;
      }
#pragma unroll
      for (int i = 0; i < kPacksInFlight; ++i) {
        if (i * walkers < left) use(offsets[i], fetched[i]);
      }
    }
  }

  // Adds up the walkers' sums into partials laid out as (tables, channels, splits).
  template <class Sums>
  __device__ __forceinline__ void store_partials(Sums (&sums)[N], Sums* partials) const {
    if (N == 2 && !cells_.channels_innermost) sums[0] = sums[0] + sums[N - 1];
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      if (slot > 0 && !cells_.channels_innermost) break;
      const Sums total = sum_of_walkers(sums[slot], cells_.lanes);
      if (has_column && int(threadIdx.x) < cells_.lanes) {
        partials[(table * problem_.channels + channel(slot)) * cells_.splits + split] = total;
      }
    }
  }

 private:
  const Problem& problem_;
  const Cells& cells_;
};

template <int N>
struct InputAndResidual {
  Pack<float2, N> input, residual;
};

template <int N>
struct InputAndGrad {
  Pack<float2, N> input;
  GatedPack<N> grad;
};

// Sums the moments of a stretch of each cell.
template <int N>
__global__ void __launch_bounds__(kBlock)
    cell_moments(Problem problem, Cells cells, const float2* input, MomentSums* partials) {
  const Walk<N> walk(problem, cells, false);
  double2 shifts[N];
  MomentSums sums[N] = {};
#pragma unroll
  for (int slot = 0; slot < N; ++slot) {
    shifts[slot] = shift_at(problem, input, nullptr, problem.first_element_of(walk.group(slot)));
  }
  walk.each([&](int64_t offset) { return load<N>(input + offset); },
            [&](int64_t, const Pack<float2, N>& values) {
#pragma unroll
              for (int slot = 0; slot < N; ++slot) sums[slot].add(values[slot], shifts[slot]);
            });
  walk.store_partials(sums, partials);
}

// Whitens and weights a stretch of each cell; with gates, adds the residual and applies CReLU too.
template <int N>
__global__ void __launch_bounds__(kBlock, 2) cell_forward(Problem problem, Cells cells, Forward job) {
  const Walk<N> walk(problem, cells, true);
  Whiten whiten[N];
  Matrix weight[N];
  float2 bias[N];
#pragma unroll
  for (int slot = 0; slot < N; ++slot) {
    whiten[slot] = Whiten(walk.whitening(job.whitening, slot));
    weight[slot] = weight_of(job.weight, problem.channels, walk.channel(slot)).transposed();
    bias[slot] = bias_of(job.bias, problem.channels, walk.channel(slot));
  }
  const auto fetch = [&](int64_t offset) {
    return InputAndResidual<N>{load<N>(job.input + offset),
                               job.residual ? load<N>(job.residual + offset) : Pack<float2, N>{}};
  };
  walk.each(fetch, [&](int64_t offset, const InputAndResidual<N>& fetched) {
    Pack<float2, N> output;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      output[slot] = weight[slot](whiten[slot](fetched.input[slot]), bias[slot]);
      if (job.gates) output[slot] = crelu(output[slot] + fetched.residual[slot]);
    }
    store_global(job.output + offset, output);
    if (N == 2 && job.gates) job.gates[offset >> 1] = gate_bits(output[0]) | gate_bits(output[N - 1]) << 2;
  });
}

// Sums (u, 1)^T g over a stretch of each cell.
template <int N>
__global__ void __launch_bounds__(kBlock, 2)
    cell_gradient_sums(Problem problem, Cells cells, Backward job, GradientSums<float>* partials) {
  const Walk<N> walk(problem, cells, false);
  Whiten whiten[N];
  GradientSums<float> sums[N] = {};
#pragma unroll
  for (int slot = 0; slot < N; ++slot) whiten[slot] = Whiten(walk.whitening(job.whitening, slot));
  const auto fetch = [&](int64_t offset) {
    return InputAndGrad<N>{load<N>(job.input + offset), GatedPack<N>::at(job.grad, job.gates, offset)};
  };
  walk.each(fetch, [&](int64_t offset, const InputAndGrad<N>& fetched) {
    const Pack<float2, N> grad = fetched.grad.gated(offset);
#pragma unroll
    for (int slot = 0; slot < N; ++slot) sums[slot].add(whiten[slot](fetched.input[slot]), grad[slot]);
  });
  walk.store_partials(sums, partials);
}

// Writes the gradients of the input and of the residual for a stretch of each cell.
template <int N>
__global__ void __launch_bounds__(kBlock, 2) cell_backward(Problem problem, Cells cells, Backward job) {
  const Walk<N> walk(problem, cells, true);
  Whiten whiten[N];
  PullBack pull_back[N];
  Matrix weight[N];
#pragma unroll
  for (int slot = 0; slot < N; ++slot) {
    const Whitening whitening = walk.whitening(job.whitening, slot);
    whiten[slot] = Whiten(whitening);
    pull_back[slot] = PullBack(problem, whitening, means_of(problem, job.means, walk.group(slot)));
    weight[slot] = weight_of(job.weight, problem.channels, walk.channel(slot));
  }
  const auto fetch = [&](int64_t offset) {
    return InputAndGrad<N>{problem.frozen ? Pack<float2, N>{} : load<N>(job.input + offset),
                           GatedPack<N>::at(job.grad, job.gates, offset)};
  };
  walk.each(fetch, [&](int64_t offset, const InputAndGrad<N>& fetched) {
    const Pack<float2, N> grad = fetched.grad.gated(offset);
    Pack<float2, N> grad_input;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      grad_input[slot] = pull_back[slot](whiten[slot](fetched.input[slot]), weight[slot](grad[slot]));
    }
    store_global(job.grad_input + offset, grad_input);
    if (job.grad_residual) store_global(job.grad_residual + offset, grad);
  });
}

}  // namespace ctf::norm
