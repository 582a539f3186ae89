// Launching kernels. Always go through `launch`: it checks for errors, and g++ can compile it for the emulator.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ctf {

constexpr int kWarpSize = 32;
constexpr int kMaxBlockSize = 1024;
constexpr int64_t kMaxGridX = 2147483647;
constexpr int64_t kMaxGridY = 65535;
constexpr size_t kDefaultSharedBytes = 48 * 1024;

__host__ __device__ constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a later call is not blamed.
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(error));
}

inline int multiprocessor_count() {
  int device, count;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

// The sides of a grid or a block. Unlike dim3 it does not wrap a 64-bit count round to a small one.
struct Extent {
  dim3 sides;

  Extent(int64_t x, int64_t y = 1, int64_t z = 1) : sides(narrow(x), narrow(y), narrow(z)) {}
  Extent(dim3 given) : sides(given) {}

  static unsigned narrow(int64_t side) {
    if (side < 0 || side > kMaxGridX) check(cudaErrorInvalidConfiguration);
    return static_cast<unsigned>(side);
  }
};

struct Launch {
  Extent grid;
  Extent block;
  cudaStream_t stream;
  size_t shared_bytes = 0;
};

// launch(kernel<4>, {blocks, 256, stream}, arguments...). An empty grid launches nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Launch& shape, const Arguments&... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = shape.grid.sides;
  config.blockDim = shape.block.sides;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = shape.stream;
  if (config.gridDim.x == 0 || config.gridDim.y == 0 || config.gridDim.z == 0) return;
  // Static shared memory counts towards the default limit too, so ask well before reaching it.
  if (shape.shared_bytes > kDefaultSharedBytes / 2) {
    const int bytes = static_cast<int>(shape.shared_bytes);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  }
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// The block's `Launch::shared_bytes` of shared memory, aligned to 16 bytes.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ float4 dynamic_storage[];
  return reinterpret_cast<T*>(dynamic_storage);
#else
  return static_cast<T*>(emulator::dynamic_shared());
#endif
}

}  // namespace ctf
