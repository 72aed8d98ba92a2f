find_package(benchmark REQUIRED)
add_executable(ogive-bench kernels.cpp linear.cpp)
target_link_libraries(ogive-bench PRIVATE ogive_static benchmark::benchmark)
set_target_properties(ogive-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
