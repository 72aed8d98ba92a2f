# The CUDA kernels' bodies, run on the host. This needs neither nvcc nor a GPU.
add_executable(cuda_host_test host_grid.cpp host_test.cpp)
target_link_libraries(cuda_host_test PRIVATE ogive_test_support GTest::gmock GTest::gtest_main)
set_source_files_properties(host_grid.cpp PROPERTIES COMPILE_OPTIONS -Og)  # quick to compile
add_test(NAME cuda_host_test COMMAND cuda_host_test)
set_tests_properties(cuda_host_test PROPERTIES LABELS cuda)

if(NOT OGIVE_SANITIZE)
  add_test(NAME cuda_old_toolkit COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/old_toolkit.sh
    ${CMAKE_COMMAND} ${PROJECT_SOURCE_DIR} -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})
  set_tests_properties(cuda_old_toolkit PROPERTIES LABELS cuda)
endif()

# The calls of the CUDA runtime, which need nvcc but no GPU.
if(OGIVE_CUDA)
  add_executable(cuda_runtime_test runtime_test.cpp)
  target_link_libraries(cuda_runtime_test PRIVATE ogive_static GTest::gmock GTest::gtest_main)
  foreach(function GetDevice DeviceGetAttribute FuncGetAttributes FuncSetAttribute
          PointerGetAttributes OccupancyMaxPotentialClusterSize LaunchKernelExC)
    target_link_options(cuda_runtime_test PRIVATE LINKER:--wrap=cuda${function})
  endforeach()
  add_test(NAME cuda_runtime_test COMMAND cuda_runtime_test)
  set_tests_properties(cuda_runtime_test PROPERTIES LABELS cuda)
endif()
