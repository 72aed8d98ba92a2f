# The library. Sources under src are found by name: NAME.target.cpp is compiled once for each CPU
# target, NAME.avx2.avx512.cpp for just the targets that it lists, and NAME.cpp once, for the
# baseline processor.

set(ogive_targets scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND ogive_targets avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  list(APPEND ogive_targets neon)
  # GCC's first scheduling pass hoists loads until a tile of sums no longer fits in the registers.
  file(GLOB matrix_kernels src/linear/kernels/*.cpp)
  set_source_files_properties(${matrix_kernels} PROPERTIES
    COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  if(NOT APPLE)  # whose baseline has it
    set_property(SOURCE src/linear/kernels/int8_dot.neon.cpp APPEND PROPERTY
      COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  endif()
endif()
set(ogive_flags_avx2 -mavx2 -mfma -mf16c)
set(ogive_flags_avx512 ${ogive_flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl
    -mprefer-vector-width=512)

file(GLOB activations CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/activations/*.hpp)
list(TRANSFORM activations REPLACE ".+" "#include \"\\0\"\n")
list(JOIN activations "" activations)
file(CONFIGURE OUTPUT generated/activations/all.hpp CONTENT "#pragma once\n\n${activations}")

# What all code that sees the library's insides is compiled with. Contraction would change the bits.
add_library(ogive_internal INTERFACE)
target_include_directories(ogive_internal INTERFACE include src ${PROJECT_BINARY_DIR}/generated)
target_compile_features(ogive_internal INTERFACE cxx_std_20)
target_compile_options(ogive_internal INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-Wall;-Wextra;-Wno-psabi>")
target_compile_definitions(ogive_internal INTERFACE ${ogive_definitions})

function(ogive_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE ogive_internal)
  target_compile_options(${name} PRIVATE -fno-exceptions ${ogive_options})
  set(ogive_objects ${ogive_objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# Compiles those of the sources whose names call for this target.
function(ogive_add_target_objects name target)
  set(sources ${ARGN})
  list(FILTER sources INCLUDE REGEX "\\.(target|${target})\\.[^/]*$")
  ogive_add_objects(${name} ${sources})
  target_compile_definitions(${name} PRIVATE
    OGIVE_TARGET=${target} OGIVE_PRIMITIVES="lanes/${target}.hpp")
  target_compile_options(${name} PRIVATE
    ${target_level} -fno-trapping-math ${ogive_flags_${target}})
  set(ogive_objects ${ogive_objects} PARENT_SCOPE)
endfunction()

set(baseline ${ogive_sources})
list(FILTER baseline INCLUDE REGEX "/[^./]*\\.cpp$")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Interleaves the registers of a step, which GCC otherwise computes one after another on x86.
  # Across branches, it would hoist the arithmetic of optional operands that are absent.
  set_source_files_properties(src/cpu/kernels.target.cpp PROPERTIES
    COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure;-fno-sched-interblock")
endif()

set(ogive_objects)
if(OGIVE_CUDA)
  list(FILTER baseline EXCLUDE REGEX "src/cuda/absent.cpp$")
  list(APPEND ogive_objects $<TARGET_OBJECTS:ogive_gpu>)
  # The static runtime looks for the driver on first use, so the library loads without one.
  list(APPEND ogive_libraries CUDA::cudart_static)
endif()
ogive_add_objects(ogive_baseline ${baseline})
target_compile_definitions(ogive_baseline PRIVATE OGIVE_VERSION="${PROJECT_VERSION}")
# The kernels are optimised in every kind of build: they are unusable otherwise.
set(target_level -O3)
if(OGIVE_SANITIZE)
  set(target_level -O1)
  # On the unrolled vector loops, UBSan's pointer checks take minutes to compile. The scalar target
  # keeps them on the same source, and ASan still watches every access.
  set(is_vector $<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,ogive_scalar>>)
  set_property(SOURCE src/cpu/kernels.target.cpp APPEND PROPERTY COMPILE_OPTIONS
    $<${is_vector}:-fno-sanitize=null,alignment,pointer-overflow,object-size>)
endif()
if(OGIVE_SMALL)
  set_source_files_properties(src/cpu/dropout.target.cpp src/cpu/lookup.target.cpp
    src/cpu/loops.target.cpp src/cpu/tile.target.cpp PROPERTIES COMPILE_OPTIONS -Os)
endif()
foreach(target IN LISTS ogive_targets)
  ogive_add_target_objects(ogive_${target} ${target} ${ogive_sources})
endforeach()

# For the Python module, the tests and the tools.
add_library(ogive_static STATIC EXCLUDE_FROM_ALL ${ogive_objects})
target_link_libraries(ogive_static PUBLIC ogive_internal ${ogive_libraries})

add_library(ogive ${ogive_kind} ${ogive_objects})
add_library(ogive::ogive ALIAS ogive)
target_include_directories(ogive PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ogive PRIVATE ${ogive_libraries})
set_target_properties(ogive PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
if(SKBUILD)
  set_target_properties(ogive PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(ogive_kind STREQUAL "STATIC")
  target_compile_definitions(ogive INTERFACE OGIVE_STATIC)
elseif(UNIX AND NOT APPLE)
  # The thread pool's workers would outlive a dlclose.
  target_link_options(ogive PRIVATE LINKER:-z,nodelete)
endif()
