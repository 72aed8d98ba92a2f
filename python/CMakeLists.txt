# The extension module ogive._core. scikit-build-core says where Python and nanobind are.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_compile_features(_core PRIVATE cxx_std_20)
target_link_libraries(_core PRIVATE ogive_static Python::NumPy)

install(TARGETS _core LIBRARY DESTINATION ogive COMPONENT python)

add_subdirectory(../bench/loops loops)
