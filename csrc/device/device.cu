#include <cuda_runtime.h>

#include "device/api.h"

namespace ctf {
namespace {

// Built for the same cards as every other kernel, so it loads exactly where they do.
__global__ void probe() {}

}  // namespace

std::vector<std::string> architectures() {
  std::vector<std::string> names;
  for (int version : std::vector<int>{__CUDA_ARCH_LIST__}) names.push_back("sm_" + std::to_string(version / 10));
  return names;
}

std::string device_problem() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
  cudaGetLastError();  // Clears it, so that a launch on another card is not blamed.
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

}  // namespace ctf
