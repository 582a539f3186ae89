// The launchers of the softmax kernels. List each one below as def("name", function).
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace ctf {

template <class Def>
void export_softmax([[maybe_unused]] Def def) {}

}  // namespace ctf
