cmake_minimum_required(VERSION 3.24)
project(ogive_examples C CXX)

if(NOT TARGET ogive::ogive)
  find_package(ogive REQUIRED)
endif()

add_executable(hello hello.cpp)
target_compile_features(hello PRIVATE cxx_std_20)
target_link_libraries(hello PRIVATE ogive::ogive)

add_executable(int8_block int8_block.c)
target_link_libraries(int8_block PRIVATE ogive::ogive)

add_executable(swiglu swiglu.c)
target_link_libraries(swiglu PRIVATE ogive::ogive)
