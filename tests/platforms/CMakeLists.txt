# Programs that use an installed library, as check.sh builds them for each platform.
cmake_minimum_required(VERSION 3.24)
project(ogive_platform_check C)
find_package(ogive REQUIRED)

add_executable(gelu_bits gelu_bits.c)
add_executable(int8_block EXCLUDE_FROM_ALL ../../examples/int8_block.c)
target_link_libraries(gelu_bits PRIVATE ogive::ogive)
target_link_libraries(int8_block PRIVATE ogive::ogive)
