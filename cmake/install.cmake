# Installs the library for find_package(ogive) and pkg-config. The tree can be moved afterwards.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ogive)
install(TARGETS ogive EXPORT ogive)
install(DIRECTORY include/ogive TYPE INCLUDE)
install(EXPORT ogive NAMESPACE ogive:: FILE ogive-targets.cmake DESTINATION ${package_dir})
set(config "include(\${CMAKE_CURRENT_LIST_DIR}/ogive-targets.cmake)\n")
if(OGIVE_CUDA AND ogive_kind STREQUAL "STATIC")
  string(PREPEND config "include(CMakeFindDependencyMacro)\nfind_dependency(CUDAToolkit)\n")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/ogive-config.cmake "${config}")
write_basic_package_version_file(ogive-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ogive-config.cmake ${PROJECT_BINARY_DIR}/ogive-config-version.cmake
  DESTINATION ${package_dir})

# What a C program needs besides a static library: C++'s runtime, threads and CUDA's runtime.
set(private_flags)
set(static_macro)
if(ogive_kind STREQUAL "STATIC")
  set(static_macro -DOGIVE_STATIC)
  set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(REMOVE_ITEM runtime ${CMAKE_C_IMPLICIT_LINK_LIBRARIES} "")
  list(REMOVE_DUPLICATES runtime)
  target_link_libraries(ogive INTERFACE $<$<LINK_LANGUAGE:C>:${runtime}>)
  set(private_flags ${ogive_libraries} ${runtime})
  if(OGIVE_CUDA)
    list(TRANSFORM private_flags REPLACE "CUDA::cudart_static" "${CUDA_cudart_static_LIBRARY};dl;rt")
  endif()
  list(TRANSFORM private_flags PREPEND -l REGEX "^[^-/]")
  list(JOIN private_flags " " private_flags)
endif()

file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT ogive.pc @ONLY CONTENT [[
Name: ogive
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@to_include@ @static_macro@
Libs: -L${pcfiledir}/.. -logive
Libs.private: @private_flags@
]])
install(FILES ${PROJECT_BINARY_DIR}/ogive.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
