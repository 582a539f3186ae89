// The arithmetic of the six passes. Each takes the same steps along a line:
//
//   element = prepare(value, grad, bias)   holds a logit: one float, or one for each part
//   weight  = exp(logit - largest logit)
//   sums    = the sum of terms(element, weight)
//   result  = finish(element, weight, conclude(sums))
//
// A polar backward pass finds the weights again, so that the forward pass saves nothing but its input.
#pragma once

#include <cuda_runtime.h>

#include <cfloat>

namespace ctf::softmax_kernels {

// z = modulus * unit. 1 / modulus is inverse * gain, in two factors because it can overflow. At 0, unit is 0.
struct Polar {
  float2 unit;
  float modulus, inverse, gain;
};

// Every rounding is explicit: a long line computes this twice, and at 1e30 one bit of difference overflows exp.
__device__ __forceinline__ Polar to_polar(float2 z) {
  // gain = 2 / power takes the larger part to [2, 4), or a subnormal one to at least 2^-22.
  constexpr int kExponentBits = 0x7f800000;
  const int exponent = __float_as_int(fmaxf(fmaxf(fabsf(z.x), fabsf(z.y)), FLT_MIN)) & kExponentBits;
  const float power = __int_as_float(exponent), gain = __int_as_float(kExponentBits - exponent);
  const float x = z.x * gain, y = z.y * gain;
  const float square = fmaf(x, x, __fmul_rn(y, y));
  const float inverse = rsqrtf(fmaxf(square, 0x1p-44f));
  const float rough = __fmul_rn(square, inverse);
  const float root = fmaf(fmaf(-rough, rough, square), 0.5f * inverse, rough);  // A Newton step.
  return {{x * inverse, y * inverse}, __fmul_rn(0.5f * root, power), inverse, gain};
}

// The share of one unit of weight in a line's total. A line that is masked throughout has none, and gives 0.
struct Share {
  bool masked;
  __device__ float operator()(float total) const { return masked && total == 0 ? 0.f : __fdividef(1, total); }
};

struct Split {
  static constexpr bool kIsBackward = false, kHasLogits = true;
  using Grad = float;
  using Logit = float2;
  using Sums = float2;
  using Result = float2;
  struct Element {
    float2 logit;
  };

  __device__ static Element prepare(float2 z, Grad, float bias) { return {{z.x + bias, z.y + bias}}; }
  __device__ static Sums terms(const Element&, float2 weight) { return weight; }
  __device__ static Sums conclude(Sums sums, Share share) { return {share(sums.x), share(sums.y)}; }
  __device__ static Result finish(const Element&, float2 weight, Sums shares) {
    return {weight.x * shares.x, weight.y * shares.y};
  }
};

struct PolarForward {
  static constexpr bool kIsBackward = false, kHasLogits = true;
  using Grad = float;
  using Logit = float;
  using Sums = float;
  struct Element {
    float logit;
    float2 unit;
  };

  __device__ static Element prepare(float2 z, Grad, float bias) {
    const Polar polar = to_polar(z);
    return {polar.modulus + bias, polar.unit};
  }
  __device__ static Sums terms(const Element&, float weight) { return weight; }
  __device__ static Sums conclude(Sums sum, Share share) { return share(sum); }
};

struct Phase : PolarForward {
  using Result = float2;
  __device__ static Result finish(const Element& element, float weight, float share) {
    return {weight * share * element.unit.x, weight * share * element.unit.y};
  }
};

struct Magnitude : PolarForward {
  using Result = float;
  __device__ static Result finish(const Element&, float weight, float share) { return weight * share; }
};

// For each part, p (g - sum(p g)), where p is the saved output.
struct SplitBackward {
  static constexpr bool kIsBackward = true, kHasLogits = false;
  using Grad = float2;
  using Logit = float;
  using Sums = float2;
  using Result = float2;
  struct Element {
    float2 p, g;
  };

  __device__ static Element prepare(float2 p, Grad g, float) { return {p, g}; }
  __device__ static Sums terms(const Element& element, float) {
    return {element.p.x * element.g.x, element.p.y * element.g.y};
  }
  __device__ static Sums conclude(Sums sums, Share) { return sums; }
  __device__ static Result finish(const Element& element, float, Sums means) {
    return {element.p.x * (element.g.x - means.x), element.p.y * (element.g.y - means.y)};
  }
};

// Along z, the gradient is p (a - sum(p a)), where a, `radial`, is the gradient of p.
struct PolarBackward {
  static constexpr bool kIsBackward = true, kHasLogits = true;
  using Logit = float;
  using Sums = float2;
  using Result = float2;

  template <class Element>
  __device__ static Sums terms(const Element& element, float weight) {
    return {weight, weight * element.radial};
  }
  __device__ static Sums conclude(Sums sums, Share share) { return {share(sums.x), sums.y * share(sums.x)}; }
};

// With conj(z / |z|) g = a + j b, the gradient across z is p b / |z|.
struct PhaseBackward : PolarBackward {
  using Grad = float2;
  struct Element {
    float logit;
    float2 unit;
    float radial, tangential, gain;
  };

  __device__ static Element prepare(float2 z, Grad g, float bias) {
    const Polar polar = to_polar(z);
    const float2 u = polar.unit;
    return {polar.modulus + bias, u, u.x * g.x + u.y * g.y, (u.x * g.y - u.y * g.x) * polar.inverse, polar.gain};
  }
  __device__ static Result finish(const Element& element, float weight, Sums share_and_mean) {
    const float p = weight * share_and_mean.x;
    // The gain comes last, after p has shrunk what it might overflow.
    const float along = p * (element.radial - share_and_mean.y), across = p * element.tangential * element.gain;
    return {along * element.unit.x - across * element.unit.y, along * element.unit.y + across * element.unit.x};
  }
};

struct MagnitudeBackward : PolarBackward {
  using Grad = float;
  struct Element {
    float logit;
    float2 unit;
    float radial;
  };

  __device__ static Element prepare(float2 z, Grad g, float bias) {
    const Polar polar = to_polar(z);
    return {polar.modulus + bias, polar.unit, g};
  }
  __device__ static Result finish(const Element& element, float weight, Sums share_and_mean) {
    const float along = weight * share_and_mean.x * (element.radial - share_and_mean.y);
    return {along * element.unit.x, along * element.unit.y};
  }
};

}  // namespace ctf::softmax_kernels
