# Builds complextorch_fast._C. It links no libtorch, so it needs neither torch nor a GPU.
cmake_minimum_required(VERSION 3.24)

# Read before CUDA is enabled, which fills in a default of its own.
set(requested_architectures "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
project(complextorch_fast LANGUAGES CXX CUDA)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 11.8)
  message(FATAL_ERROR "The extension needs nvcc 11.8 or newer, but found ${CMAKE_CUDA_COMPILER_VERSION}. "
                      "Set CUDACXX to a newer one, or to nothing to install without the extension.")
endif()

if(NOT requested_architectures)
  # PTX is kept for the oldest, because only that compiles for every later card (sm_100, for one).
  set(architectures 80 90-real)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures" FORCE)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import pybind11; print(pybind11.get_cmake_dir(), end='')"
  OUTPUT_VARIABLE pybind11_DIR COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS csrc/*.cu)
pybind11_add_module(_C NO_EXTRAS csrc/bindings.cpp ${kernels})
target_include_directories(_C PRIVATE csrc)
target_include_directories(_C SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(_C PRIVATE CTF_DEVICE_TYPE="cuda")
target_compile_options(_C PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
# A private, static cudart: torch brings its own, of any version.
set_target_properties(_C PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
install(TARGETS _C DESTINATION complextorch_fast)
