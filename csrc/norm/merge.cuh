// Adding up the partial sums of blocks, in a fixed order. A block of kBlock threads takes `lanes` adjacent
// totals, and the threads that share a lane, its walkers, stride over that total's terms.
#pragma once

#include "common/reduce.cuh"
#include "norm/whitening.cuh"

namespace ctf::norm {

constexpr int kBlock = 256;

// The sum over the threads with the same threadIdx.x % lanes, for the first `lanes` threads. A barrier.
template <class T>
__device__ __forceinline__ T sum_of_walkers(T value, int lanes) {
  __shared__ Words<T> handed_down[kBlock];
  const int thread = threadIdx.x;
  for (int half = kBlock / 2; half >= lanes; half /= 2) {
    if (thread >= half && thread < 2 * half) handed_down[thread] = Words<T>::of(value);
    __syncthreads();
    if (thread < half) {
      T other;
      handed_down[thread + half].copy_to(other);
      value = value + other;
    }
  }
  __syncthreads();  // The next call writes to the same places.
  return value;
}

struct Merge {
  int64_t totals, terms;
  int lanes;

  Merge(int64_t total_count, int64_t term_count, int most_walkers = kBlock)
      : totals(total_count), terms(term_count), lanes(kBlock / power_of_two_at_least(term_count, most_walkers)) {}

  Launch on(cudaStream_t stream) const { return {ceil_div(totals, lanes), kBlock, stream}; }

  __device__ __forceinline__ int64_t total() const { return int64_t(blockIdx.x) * lanes + (threadIdx.x & (lanes - 1)); }
  __device__ __forceinline__ bool holds_total() const { return int(threadIdx.x) < lanes && total() < totals; }

  template <class T, class Term>
  __device__ __forceinline__ T sum(Term term) const {
    T sum = {};
    if (total() < totals) {
      for (int64_t i = threadIdx.x / lanes; i < terms; i += kBlock / lanes) sum = sum + term(i);
    }
    return sum_of_walkers(sum, lanes);
  }
};

// Each group's moments and whitening, from its `terms` adjacent partial sums, or from the given moments.
__global__ void __launch_bounds__(kBlock)
    merge_moments(Problem problem, Merge merge, const MomentSums* partials, Forward job) {
  const int64_t group = merge.total(), stride = problem.group_count;
  const auto sums = merge.sum<MomentSums>([&](int64_t i) { return partials[group * merge.terms + i]; });
  if (!merge.holds_total()) return;
  const Moments moments =
      job.given ? Moments::load(job.given + group, stride)
                : Moments::of(problem, sums, shift_at(problem, job.input, job.addend, problem.first_element_of(group)));
  if (job.moments) moments.store(job.moments + group, stride);
  Whitening::of(problem, moments).store(job.whitening + group, stride);
}

// Each group's -mean((u, 1)^T h), from its `terms` adjacent partial sums. These are sums of h or, with a weight,
// sums of g, `splits` for each channel.
__global__ void __launch_bounds__(kBlock) merge_means(Problem problem, Merge merge, const GradientSums<float>* partials,
                                                      const float* weight, int64_t splits, double* means) {
  const int64_t group = merge.total(), first_channel = group % problem.groups * problem.width;
  const auto sums = merge.sum<GradientSums<double>>([&](int64_t i) {
    const GradientSums<float> partial = partials[group * merge.terms + i];
    const Matrix pull = weight_of(weight, problem.channels, first_channel + i / splits);
    const float2 x = pull(partial.row(0)), y = pull(partial.row(1)), one = pull(partial.row(2));
    return GradientSums<float>{{x.x, x.y, y.x, y.y, one.x, one.y}};
  });
  if (!merge.holds_total()) return;
#pragma unroll
  for (int i = 0; i < sums.kCount; ++i) means[i * problem.group_count + group] = -sums.values[i] * problem.share;
}

// Each channel's gradients of weight and bias, from partial sums laid out as (terms / splits, channels, splits).
__global__ void __launch_bounds__(kBlock) merge_affine(Merge merge, const GradientSums<float>* partials, int64_t splits,
                                                       float* grad_weight, float* grad_bias) {
  const int64_t channel = merge.total(), channels = merge.totals;
  const auto sums = merge.sum<GradientSums<double>>(
      [&](int64_t i) { return partials[(i / splits * channels + channel) * splits + i % splits]; });
  if (!merge.holds_total()) return;
#pragma unroll
  for (int out = 0; out < 2; ++out) {
    grad_weight[2 * out * channels + channel] = float(sums.values[out]);
    grad_weight[(2 * out + 1) * channels + channel] = float(sums.values[2 + out]);
    grad_bias[out * channels + channel] = float(sums.values[4 + out]);
  }
}

}  // namespace ctf::norm
