// The arithmetic of whitening, for one value or one group. Values are rows: (x, y) times a matrix.
//
// Moments and their inverse square root are in double precision, because a float32 covariance cannot tell
// noise-free BPSK from a singular or an indefinite one. Everything else is in single precision.
#pragma once

#include <cfloat>

#include "norm/problem.cuh"

namespace ctf::norm {

// As in ops/norm/algebra.py.
constexpr double kSmallestEigenvalueRatio = 0x1p-48;

__device__ __forceinline__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

struct Matrix {
  float xx, xy, yx, yy;

  __device__ __forceinline__ Matrix transposed() const { return {xx, yx, xy, yy}; }

  // value * this + offset.
  __device__ __forceinline__ float2 operator()(float2 value, float2 offset = {}) const {
    return {fmaf(value.x, xx, fmaf(value.y, yx, offset.x)), fmaf(value.x, xy, fmaf(value.y, yy, offset.y))};
  }
};

// A channel's G as it is stored, [out, in]: that pulls a gradient back, and its transpose maps a value.
__device__ __forceinline__ Matrix weight_of(const float* weight, int64_t channels, int64_t channel) {
  if (!weight) return {1, 0, 0, 1};
  weight += channel;
  return {__ldg(weight), __ldg(weight + channels), __ldg(weight + 2 * channels), __ldg(weight + 3 * channels)};
}

__device__ __forceinline__ float2 bias_of(const float* bias, int64_t channels, int64_t channel) {
  return bias ? float2{__ldg(bias + channel), __ldg(bias + channels + channel)} : float2{};
}

// Sums over values less a shift. The shift is the group's first value, so that a large mean cannot cancel.
struct MomentSums {
  double x, y, xx, xy, yy;

  __device__ __forceinline__ void add(float2 value, double2 shift) {
    const double dx = value.x - shift.x, dy = value.y - shift.y;
    *this = {x + dx, y + dy, fma(dx, dx, xx), fma(dx, dy, xy), fma(dy, dy, yy)};
  }

  __device__ __forceinline__ MomentSums operator+(const MomentSums& other) const {
    return {x + other.x, y + other.y, xx + other.xx, xy + other.xy, yy + other.yy};
  }
};

__device__ __forceinline__ double2 shift_at(const Problem& problem, const float2* input, const float2* addend,
                                            int64_t first) {
  if (problem.isotropic) return {};
  const float2 value = addend ? input[first] + addend[first] : input[first];
  return {value.x, value.y};
}

// V + eps I, and the mean.
struct Moments {
  double xx, xy, yy, x, y;

  __device__ __forceinline__ static Moments of(const Problem& problem, const MomentSums& sums, double2 shift) {
    const double share = problem.share, eps = problem.eps;
    if (problem.isotropic) {
      const double power = fma(sums.xx + sums.yy, share, eps);
      return {power, 0, power, 0, 0};
    }
    const double x = sums.x * share, y = sums.y * share;
    return {fma(sums.xx, share, -x * x) + eps, fma(sums.xy, share, -x * y), fma(sums.yy, share, -y * y) + eps,
            x + shift.x, y + shift.y};
  }

  __device__ __forceinline__ static Moments load(const double* at, int64_t stride) {
    return {at[0], at[stride], at[3 * stride], at[4 * stride], at[5 * stride]};
  }

  __device__ __forceinline__ void store(double* at, int64_t stride) const {
    const double rows[] = {xx, xy, xy, yy, x, y};
#pragma unroll
    for (int row = 0; row < 6; ++row) at[row * stride] = rows[row];
  }
};

// The mean, W = V^(-1/2), and 1 / trace(V^(1/2)).
struct Whitening {
  double x, y, xx, xy, yy, per_root_trace;

  // Rounding can leave V singular or indefinite, so its determinant is held above the noise.
  __device__ __forceinline__ static Whitening of(const Problem& problem, const Moments& v) {
    const double trace = v.xx + v.yy, diagonal = v.xx * v.yy;
    const double floor = kSmallestEigenvalueRatio * trace * trace + (problem.frozen ? FLT_EPSILON * diagonal : 0);
    const double determinant = fmax(diagonal - v.xy * v.xy, floor);
    const double per_root = rsqrt(determinant), root = determinant * per_root;
    const double per_root_trace = rsqrt(trace + 2 * root), scale = per_root * per_root_trace;
    return {v.x, v.y, (v.yy + root) * scale, -v.xy * scale, (v.xx + root) * scale, per_root_trace};
  }

  __device__ __forceinline__ static Whitening load(const double* at, int64_t stride) {
    return {at[0], at[stride], at[2 * stride], at[3 * stride], at[4 * stride], at[5 * stride]};
  }

  __device__ __forceinline__ void store(double* at, int64_t stride) const {
    const double rows[] = {x, y, xx, xy, yy, per_root_trace};
#pragma unroll
    for (int row = 0; row < 6; ++row) at[row * stride] = rows[row];
  }
};

// A whitening in single precision. Where the parts are strongly correlated, W is large and its terms cancel; so
// x is first sheared out of y, in a sum that carries its rounding errors along and so keeps the small remainder.
struct Whiten {
  float shear;
  float2 centre;
  Matrix matrix;
  float2 offset;  // What rounding took from the centre.

  Whiten() = default;

  __device__ __forceinline__ explicit Whiten(const Whitening& w) {
    shear = __fdividef(float(w.xy), float(w.yy));
    const double sheared_y = w.y + shear * w.x;
    centre = {float(w.x), float(sheared_y)};
    matrix = {float(w.xx - shear * w.xy), float(w.xy - shear * w.yy), float(w.xy), float(w.yy)};
    offset = matrix({float(centre.x - w.x), float(centre.y - sheared_y)});
  }

  __device__ __forceinline__ float2 operator()(float2 value) const {
    const float product = __fmul_rn(shear, value.x), sum = value.y + product, added = sum - value.y;
    const float lost = (value.y - (sum - added)) + (product - added) + fmaf(shear, value.x, -product);
    return matrix({value.x - centre.x, (sum - centre.y) + lost}, offset);
  }
};

// The sum of (u, 1)^T g over whitened values u and gradients g: three rows of two.
template <class T>
struct GradientSums {
  static constexpr int kCount = 6;
  T values[kCount];

  __device__ __forceinline__ void add(float2 u, float2 g) {
    const T terms[] = {u.x * g.x, u.x * g.y, u.y * g.x, u.y * g.y, g.x, g.y};
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += terms[i];
  }

  template <class Other>
  __device__ __forceinline__ GradientSums operator+(const GradientSums<Other>& other) const {
    GradientSums sum;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum.values[i] = values[i] + other.values[i];
    return sum;
  }

  __device__ __forceinline__ float2 row(int index) const { return {values[2 * index], values[2 * index + 1]}; }
};

// With h = g G and K = mean(u^T h), the input's gradient is (h - mean(h)) W - u (K W - (K - K^T) per_root_trace).
struct PullBack {
  Matrix direct, slope;
  float2 offset;

  PullBack() = default;

  // `means` holds -K and -mean(h).
  __device__ __forceinline__ PullBack(const Problem& problem, const Whitening& w, GradientSums<float> means) {
    direct = {float(w.xx), float(w.xy), float(w.xy), float(w.yy)};
    if (problem.isotropic) {
      const float trace = means.values[0] + means.values[3];
      means = {{trace, 0, 0, trace, 0, 0}};
    }
    const float turn = (means.values[2] - means.values[1]) * float(w.per_root_trace);
    const float2 top = direct(means.row(0), {0, turn}), bottom = direct(means.row(1), {-turn, 0});
    slope = {top.x, top.y, bottom.x, bottom.y};
    offset = direct(means.row(2));
  }

  __device__ __forceinline__ float2 operator()(float2 u, float2 h) const { return direct(h, slope(u, offset)); }
};

// Frozen moments have no means.
__device__ __forceinline__ GradientSums<float> means_of(const Problem& problem, const double* means, int64_t group) {
  GradientSums<float> loaded = {};
  if (problem.frozen) return loaded;
#pragma unroll
  for (int i = 0; i < loaded.kCount; ++i) loaded.values[i] = float(means[i * problem.group_count + group]);
  return loaded;
}

}  // namespace ctf::norm
