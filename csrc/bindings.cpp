// The Python module. Each family lists its own launchers, in its api.h.
//
// A launcher takes typed pointers and a cudaStream_t. Python passes each of them as an integer, so nothing here
// depends on torch. Numbers, std::array and std::vector convert as usual, and an enum is passed as its value.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <type_traits>

#include "device/api.h"
#include "norm/api.h"
#include "softmax/api.h"

namespace {

template <class T>
using FromPython = std::conditional_t<std::is_pointer_v<T>, uintptr_t, std::conditional_t<std::is_enum_v<T>, int, T>>;

template <class T>
T convert(FromPython<T> value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

struct Define {
  pybind11::module_& module;

  template <class Result, class... Parameters>
  void operator()(const char* name, Result (*function)(Parameters...)) const {
    module.def(name, [function](FromPython<Parameters>... values) { return function(convert<Parameters>(values)...); });
  }
};

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.attr("device_type") = CTF_DEVICE_TYPE;
  module.attr("architectures") = pybind11::tuple(pybind11::cast(ctf::architectures()));
  const Define def{module};
  ctf::export_device(def);
  ctf::export_norm(def);
  ctf::export_softmax(def);
}
