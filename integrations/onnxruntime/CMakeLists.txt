# The operator library for ONNX Runtime. It needs the runtime's C header, and does not link to it.
if(NOT OGIVE_LINEAR OR NOT OGIVE_THREAD_POOL)
  return()
endif()
find_path(onnxruntime_headers onnxruntime_c_api.h NO_CACHE
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT onnxruntime_headers)
  message(STATUS "ONNX Runtime's headers are not on CMAKE_PREFIX_PATH: its operators are left out")
  return()
endif()
set(api_version 17)  # ONNX Runtime 1.17 is the first that lends its threads
file(STRINGS ${onnxruntime_headers}/onnxruntime_c_api.h found REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" found "${found}")
if(NOT found GREATER_EQUAL api_version)
  message(STATUS "ONNX Runtime's headers are older than 1.${api_version}: its operators are left out")
  return()
endif()

# It holds its own copy of the kernels, so that it is the only file to deploy.
add_library(ogive_onnx MODULE library.cpp operators.cpp runtime.cpp)
target_include_directories(ogive_onnx SYSTEM PRIVATE ${onnxruntime_headers})
target_compile_definitions(ogive_onnx PRIVATE OGIVE_ORT_API_VERSION=${api_version})
target_link_libraries(ogive_onnx PRIVATE ogive_static)
if(UNIX AND NOT APPLE)
  # The runtime closes the library with its last session, and the registrations must outlive that.
  target_link_options(ogive_onnx PRIVATE LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

set_target_properties(ogive_onnx PROPERTIES PREFIX lib)

if(SKBUILD)
  add_dependencies(_core ogive_onnx)
  install(TARGETS ogive_onnx LIBRARY DESTINATION ogive COMPONENT python)
else()
  install(TARGETS ogive_onnx LIBRARY)
endif()
