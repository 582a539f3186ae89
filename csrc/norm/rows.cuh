// Kernels for groups that are contiguous rows, whose weight changes along the row: layer, RMS, group and instance
// norm. A team of threads holds a segment of up to kLongestSegment values in registers, in packs of N. Short rows
// share a block. A row of one segment is read once; a longer one is summed by segment, merged, and read again.
//
// A block keeps to one segment of one group and strides over the samples, so each of its threads always sees the
// same channels and can add up their gradients as it goes.
#pragma once

#include <algorithm>

#include "common/access.cuh"
#include "norm/merge.cuh"

namespace ctf::norm {

constexpr int kValuesPerThread = 8;
constexpr int kValuesPerSector = 4;
constexpr int kLargestTeam = 512;
constexpr int kLongestSegment = kLargestTeam * kValuesPerThread;

enum class RowPass { kWhole, kSum, kMap };

struct Rows {
  // What fits on a multiprocessor, at the registers that these kernels use.
  static constexpr int kResidentThreads = 512;

  int segment, team, teams;
  int64_t segments, slices;  // A slice is the samples that one block takes.
  unsigned per_position;     // 2^32 / positions, rounded up; 0 for one position.

  // A segment holds whole channels, and an even number of values if that leaves it any.
  explicit Rows(const Problem& problem) {
    const int64_t positions = problem.positions, unit = positions % 2 && problem.group_size > kLongestSegment ? 2 : 1;
    const int64_t units = ceil_div(problem.width, unit);
    segment = int(ceil_div(units, ceil_div(units, kLongestSegment / (unit * positions))) * unit * positions);
    segments = ceil_div(problem.group_size, segment);
    const int threads = int(ceil_div(segment, kValuesPerThread));
    team = threads <= kWarpSize ? power_of_two_at_least(threads, kWarpSize)
                                : int(ceil_div(threads, kWarpSize)) * kWarpSize;
    // Whole warps, and no more teams than there are samples to keep busy.
    teams = std::clamp(power_of_two_at_least(problem.samples, kBlock), std::max(kWarpSize / team, 1),
                       std::max(kBlock / team, 1));
    const int64_t resident = int64_t(multiprocessor_count()) * (kResidentThreads / (team * teams));
    slices = std::clamp<int64_t>(resident / (problem.groups * segments), 1, ceil_div(problem.samples, teams));
    per_position = positions == 1 ? 0 : unsigned(ceil_div(int64_t(1) << 32, positions));
  }

  static bool shape_allows_pairs(const Problem& problem) { return problem.group_size % 2 == 0; }

  // The floats in one of the six planes in which a block adds up the gradients of weight and bias.
  __host__ __device__ int plane() const { return teams * team * kValuesPerThread; }

  Launch on(const Problem& problem, cudaStream_t stream, bool with_planes = false) const {
    const size_t shared_bytes = with_planes ? plane() * sizeof(GradientSums<float>) : 0;
    return {slices * problem.groups * segments, team * teams, stream, shared_bytes};
  }
};

// Starts a read from memory that the next round of a loop will want.
__device__ __forceinline__ void prefetch([[maybe_unused]] const float2* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// One thread's place in its block's segment, and the row that it is on.
template <int N>
struct Seat {
  static constexpr int kPacks = kValuesPerThread / N;
  using Values = Pack<float2, N>[kPacks];

  unsigned slice, segment, group;
  int team, member, length;
  int64_t first_channel;
  int64_t sample;

  __device__ __forceinline__ Seat(const Problem& problem, const Rows& rows) : problem_(problem), rows_(rows) {
    const unsigned row = blockIdx.x / unsigned(rows.segments);
    segment = blockIdx.x % unsigned(rows.segments);
    group = row % unsigned(problem.groups), slice = row / unsigned(problem.groups);
    team = threadIdx.x / rows.team, member = threadIdx.x % rows.team;
    length = int(min(int64_t(rows.segment), problem.group_size - int64_t(segment) * rows.segment));
    first_channel = group * problem.width + int64_t(segment) * channel_at(rows.segment);
    sample = int64_t(slice) * rows.teams + team;
  }

  // The whole block goes round together, for the barriers, though its last teams may be left without a row.
  __device__ __forceinline__ bool block_has_rows() const { return sample - team < problem_.samples; }
  __device__ __forceinline__ bool has_row() const { return sample < problem_.samples; }
  __device__ __forceinline__ bool leads() const { return has_row() && member == 0; }
  __device__ __forceinline__ void next() { sample += rows_.slices * rows_.teams; }

  __device__ __forceinline__ int64_t row() const { return (has_row() ? sample : 0) * problem_.groups + group; }
  __device__ __forceinline__ int64_t start() const {
    return row() * problem_.group_size + int64_t(segment) * rows_.segment;
  }

  // The channel of a place in the segment, counted from the first. The product is exact for so small a place.
  __device__ __forceinline__ int channel_at(int place) const {
    return rows_.per_position ? int(uint64_t(unsigned(place)) * rows_.per_position >> 32) : place;
  }

  // use(index, i, channel) for each of this thread's values. Places past the end get the last channel.
  template <class Use>
  __device__ __forceinline__ void each_channel(Use use) const {
#pragma unroll
    for (int value = 0; value < kValuesPerThread; ++value) {
      const int place = min(place_of(value / N) + value % N, length - 1);
      use(value / N, value % N, first_channel + channel_at(place));
    }
  }

  // use(index, place) for each of this thread's packs.
  template <class Use>
  __device__ __forceinline__ void each(Use use) const {
    const int end = has_row() ? length : 0;
#pragma unroll
    for (int index = 0; index < kPacks; ++index) {
      if (place_of(index) < end) use(index, place_of(index));
    }
  }

  __device__ __forceinline__ void fetch(const float2* tensor, Values& values) const {
    const float2* from = tensor + start();
    each([&](int index, int place) { values[index] = load<N>(from + place); });
    const int64_t samples_ahead = rows_.slices * rows_.teams;
    if (sample + samples_ahead < problem_.samples) {
      const float2* ahead = from + samples_ahead * problem_.channels * problem_.positions;
#pragma unroll 1
      for (int place = member * kValuesPerSector; place < length; place += rows_.team * kValuesPerSector) {
        prefetch(ahead + place);
      }
    }
  }

  __device__ __forceinline__ MomentSums moment_sums(const Values& values, double2 shift) const {
    MomentSums sums = {};
    each([&](int index, int) {
#pragma unroll
      for (int i = 0; i < N; ++i) sums.add(values[index][i], shift);
    });
    return group_reduce(sums, Sum{}, rows_.team);
  }

 private:
  __device__ __forceinline__ int place_of(int index) const { return (index * rows_.team + member) * N; }

  const Problem& problem_;
  const Rows& rows_;
};

// For each of its rows: adds the addend, sums the moments, and whitens and weights, as far as `pass` says.
template <int N>
__global__ void __launch_bounds__(kLargestTeam)
    row_forward(Problem problem, Rows rows, RowPass pass, Forward job, MomentSums* partials) {
  Seat<N> seat(problem, rows);
  Matrix weights[Seat<N>::kPacks][N];
  __shared__ Pack<float2, N> biases[Seat<N>::kPacks][kLargestTeam];  // Each thread's own: registers would spill.
  seat.each_channel([&](int index, int i, int64_t channel) {
    weights[index][i] = weight_of(job.weight, problem.channels, channel).transposed();
    biases[index][threadIdx.x][i] = bias_of(job.bias, problem.channels, channel);
  });

  for (; seat.block_has_rows(); seat.next()) {
    const int64_t row = seat.row(), start = seat.start();
    typename Seat<N>::Values values;
    seat.fetch(job.input, values);
    if (job.addend) {
      typename Seat<N>::Values addends;
      seat.fetch(job.addend, addends);
      seat.each([&](int index, int place) {
#pragma unroll
        for (int i = 0; i < N; ++i) values[index][i] = values[index][i] + addends[index][i];
        store<N>(job.total + start + place, values[index]);
      });
    }

    Whitening whitening;
    if (pass == RowPass::kMap) {
      whitening = Whitening::load(job.whitening + row, problem.group_count);
    } else {
      const double2 shift = shift_at(problem, job.input, job.addend, row * problem.group_size);
      const MomentSums sums = seat.moment_sums(values, shift);
      if (pass == RowPass::kSum) {
        if (seat.leads()) partials[row * rows.segments + seat.segment] = sums;
        continue;
      }
      const Moments moments = Moments::of(problem, sums, shift);
      if (seat.leads() && job.moments) moments.store(job.moments + row, problem.group_count);
      whitening = Whitening::of(problem, moments);
      if (seat.leads() && job.whitening) whitening.store(job.whitening + row, problem.group_count);
    }

    const Whiten whiten(whitening);
    seat.each([&](int index, int place) {
      const Pack<float2, N> bias = biases[index][threadIdx.x];
#pragma unroll
      for (int i = 0; i < N; ++i) values[index][i] = weights[index][i](whiten(values[index][i]), bias[i]);
      store<N>(job.output + start + place, values[index]);
    });
  }
}

// Adds up a block's planes by channel, over its teams and the channel's positions.
template <int N>
__device__ __forceinline__ void store_affine_partials(const Problem& problem, const Rows& rows, const Seat<N>& seat,
                                                      const float* planes, GradientSums<float>* partials) {
  constexpr int kCount = GradientSums<float>::kCount;
  const int positions = int(problem.positions), terms = rows.teams * positions;
  const int totals = seat.channel_at(seat.length) * kCount;
  int walkers = 1;
  while (walkers < kWarpSize && 2 * walkers <= terms && 2 * walkers * totals <= int(blockDim.x) * 4) walkers *= 2;
  partials += seat.slice * problem.channels + seat.first_channel;
  for (int first = 0; first < totals; first += blockDim.x / walkers) {
    const int total = first + threadIdx.x / walkers, walker = threadIdx.x % walkers;
    const float* channel = planes + total % kCount * rows.plane() + total / kCount * positions;
    float sum = 0;
    for (int term = walker; total < totals && term < terms; term += walkers) {
      sum += channel[term / positions * rows.team * kValuesPerThread + term % positions];
    }
    if (walkers > 1) sum = warp_reduce(sum, Sum{}, walkers);
    if (total < totals && walker == 0) partials[total / kCount].values[total % kCount] = sum;
  }
}

// For each of its rows: sums (u, 1)^T h, and writes the input's gradient, as far as `pass` says. While it sums, it
// adds up (u, 1)^T g for each place in shared memory, which ends in `affine`, laid out as (slices, channels).
template <int N>
__global__ void __launch_bounds__(kLargestTeam)
    row_backward(Problem problem, Rows rows, RowPass pass, Backward job, GradientSums<float>* partials,
                 GradientSums<float>* affine) {
  constexpr int kCount = GradientSums<float>::kCount;
  Seat<N> seat(problem, rows);
  Matrix weights[Seat<N>::kPacks][N];
  seat.each_channel(
      [&](int index, int i, int64_t channel) { weights[index][i] = weight_of(job.weight, problem.channels, channel); });
  float* const planes = affine ? dynamic_shared<float>() : nullptr;
  if (affine) {
    for (int i = threadIdx.x; i < kCount * rows.plane(); i += blockDim.x) planes[i] = 0;
    __syncthreads();
  }

  for (; seat.block_has_rows(); seat.next()) {
    const int64_t row = seat.row(), start = seat.start();
    typename Seat<N>::Values values, grads;
    seat.fetch(job.input, values);
    seat.fetch(job.grad, grads);
    Whitening whitening;
    if (job.whitening) {
      whitening = Whitening::load(job.whitening + row, problem.group_count);
    } else {
      const double2 shift = shift_at(problem, job.input, nullptr, start);
      whitening = Whitening::of(problem, Moments::of(problem, seat.moment_sums(values, shift), shift));
    }

    const Whiten whiten(whitening);
    GradientSums<float> sums = {};
    seat.each([&](int index, int place) {
      GradientSums<float> terms[N] = {};
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float2 u = values[index][i] = whiten(values[index][i]);
        terms[i].add(u, grads[index][i]);
        sums.add(u, grads[index][i] = weights[index][i](grads[index][i]));
      }
      if (!affine) return;
#pragma unroll
      for (int plane = 0; plane < kCount; ++plane) {
        float* const own = planes + plane * rows.plane() + seat.team * rows.team * kValuesPerThread + place;
        Pack<float, N> totals = load<N>(own);
#pragma unroll
        for (int i = 0; i < N; ++i) totals[i] += terms[i].values[plane];
        store<N>(own, totals);
      }
    });

    if (pass == RowPass::kMap) {
      sums = means_of(problem, job.means, row);
    } else {
      sums = group_reduce(sums, Sum{}, rows.team);
      if (pass == RowPass::kSum) {
        if (seat.leads()) partials[row * rows.segments + seat.segment] = sums;
        continue;
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) sums.values[i] *= -float(problem.share);
    }

    const PullBack pull_back(problem, whitening, sums);
#pragma unroll
    for (int index = 0; index < Seat<N>::kPacks; ++index) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[index][i] = pull_back(values[index][i], grads[index][i]);
    }
    if (job.grad_total) seat.fetch(job.grad_total, grads);
    seat.each([&](int index, int place) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[index][i] = values[index][i] + (job.grad_total ? grads[index][i] : float2{});
      store<N>(job.grad_input + start + place, values[index]);
    });
  }

  if (!affine) return;
  __syncthreads();
  store_affine_partials(problem, rows, seat, planes, affine);
}

}  // namespace ctf::norm
