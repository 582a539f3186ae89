// The launchers of the norm kernels. List each one below as def("name", function).
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace ctf {

template <class Def>
void export_norm([[maybe_unused]] Def def) {}

}  // namespace ctf
