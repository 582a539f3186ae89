// Small kernels for the tests of the emulator and of csrc/common: sound ones, and ones with a planted fault.
#include "common/access.cuh"
#include "common/reduce.cuh"

using namespace ctf;

namespace {

// x -> scale * x + shift. Composition is associative but not commutative, so it shows any change of order.
struct Affine {
  double scale = 1;
  float shift = 0;
};

struct Compose {
  __device__ Affine operator()(const Affine& first, const Affine& second) const {
    return {first.scale * second.scale, static_cast<float>(second.scale * first.shift + second.shift)};
  }
};

__global__ void compose(float* pairs, int width) {
  float* mine = pairs + 2 * thread_rank();
  group_reduce(Affine{}, Compose{}, width);  // Leaves partials behind for the second call to trip over.
  const Affine all = group_reduce(Affine{mine[0], mine[1]}, Compose{}, width);
  store(mine, Pack<float, 2>{{static_cast<float>(all.scale), all.shift}});
}

__global__ void number_threads(float* data, int) {
  const int threads = block_reduce(1, Sum{});
  const int rank = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * threads + thread_rank();
  data[rank] = rank;
}

__global__ void reverse(float* data, int with_barrier) {
  float* staged = dynamic_shared<float>();
  staged[threadIdx.x] = data[threadIdx.x];
  if (with_barrier) __syncthreads();
  data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void read_pack(float* data, int offset) { data[0] = load<4>(data + offset)[3]; }

__global__ void index_shared(float* data, int index) {
  __shared__ float values[8];
  values[index] = 1;
  data[0] = values[0];
}

__global__ void skip_barrier(float*, int thread) {
  if (thread_rank() != thread) __syncthreads();
}

__global__ void split_barrier(float*, int thread) {
  if (thread_rank() == thread) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void skip_shuffle(float* data, int thread) {
  if (thread_rank() != thread) data[0] = warp_reduce(1.f, Sum{});
}

}  // namespace

// Each returns its error message, or null.
#define EXPORT(kernel)                                                                                      \
  extern "C" __attribute__((visibility("default"))) const char* run_##kernel(                               \
      const int64_t* sides, int shared_bytes, float* data, int argument) {                                  \
    static std::string message;                                                                             \
    try {                                                                                                   \
      const Extent grid(sides[0], sides[1], sides[2]), block(sides[3], sides[4], sides[5]);                 \
      launch(kernel, {grid, block, nullptr, static_cast<size_t>(shared_bytes)}, data, argument);            \
      return nullptr;                                                                                       \
    } catch (const std::runtime_error& error) {                                                             \
      return (message = error.what()).c_str();                                                              \
    }                                                                                                       \
  }

EXPORT(compose)
EXPORT(number_threads)
EXPORT(reverse)
EXPORT(read_pack)
EXPORT(index_shared)
EXPORT(skip_barrier)
EXPORT(split_barrier)
EXPORT(skip_shuffle)
