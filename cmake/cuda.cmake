# The option OGIVE_CUDA, which is on by default where there are a GPU and an nvcc that can build for
# it, and the object library ogive_gpu.
include(CheckLanguage)

set(oldest_toolkit 12.0)  # the first with C++20

set(gpus "")
if(NOT DEFINED OGIVE_CUDA)
  execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
endif()
set(by_default OFF)
if(gpus MATCHES "GPU 0")
  check_language(CUDA)
  set(found "none that works")
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
    if(banner MATCHES "release ([0-9]+\\.[0-9]+)")
      set(found ${CMAKE_MATCH_1})
    endif()
  endif()
  if(found VERSION_GREATER_EQUAL oldest_toolkit)
    set(by_default ON)
  else()
    set(OGIVE_WHY_NO_CUDA "it needs nvcc ${oldest_toolkit} or newer, and the build found ${found}"
      CACHE INTERNAL "")
    message(WARNING "Building for the CPU alone. There is a GPU, but ${OGIVE_WHY_NO_CUDA}.")
  endif()
endif()
option(OGIVE_CUDA "Build the CUDA backend" ${by_default})

# pip hides the warning, so the library gives the reason too.
if(OGIVE_WHY_NO_CUDA)
  set_source_files_properties(src/cuda/absent.cpp PROPERTIES
    COMPILE_DEFINITIONS "OGIVE_WHY_NO_CUDA=\"${OGIVE_WHY_NO_CUDA}\"")
endif()

if(OGIVE_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Code for sm_80 serves all of Ampere and Ada, and the driver compiles sm_90's PTX for any later
    # GPU that has no code of its own.
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
    set(default_architectures ON)
  endif()
  enable_language(CUDA)
  if(default_architectures AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)  # Blackwell
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which does not know that nvcc has C++20
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  find_package(CUDAToolkit ${oldest_toolkit} REQUIRED)

  file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS src/cuda/*.cu)
  add_library(ogive_gpu OBJECT ${gpu_sources})
  target_link_libraries(ogive_gpu PRIVATE ogive_internal)
  target_compile_definitions(ogive_gpu PRIVATE OGIVE_TARGET=gpu OGIVE_PRIMITIVES="lanes/cuda.hpp")
  target_compile_options(ogive_gpu PRIVATE --fmad=false)
  set_target_properties(ogive_gpu PROPERTIES CUDA_VISIBILITY_PRESET hidden)
endif()
