#include <cuda_runtime.h>

#include "device/api.h"

namespace ctf {
namespace {

// Built for the same cards as every other kernel, so it loads exactly where they do.
__global__ void probe() {}

}  // namespace

std::string device_problem() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
  cudaGetLastError();  // Clears it, so that a launch on another card is not blamed.
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

}  // namespace ctf
