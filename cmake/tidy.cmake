# Adds the remaining sources to compile_commands.json, for `make tidy`. Nothing here is built.
add_subdirectory(python)
add_subdirectory(examples)

find_package(CUDAToolkit)
if(CUDAToolkit_FOUND AND OGIVE_TESTS)
  add_library(ogive_gpu_check_source OBJECT tools/gpu_check/main.cpp)
  target_link_libraries(ogive_gpu_check_source PRIVATE ogive_test_support CUDA::toolkit)
endif()

# The targets share their sources, so the widest stands for all, and one file brings in other lanes.
list(POP_BACK ogive_targets)
foreach(target IN LISTS ogive_targets)
  file(GLOB_RECURSE own src/*.${target}.cpp)
  set_target_properties(ogive_${target} PROPERTIES SOURCES "src/cpu/tile.target.cpp;${own}")
endforeach()
