# The module ogive._bench._loops, which only `ogive bench` and `ogive demo` import.
nanobind_add_module(_loops NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp)
foreach(target IN LISTS ogive_targets)
  ogive_add_target_objects(ogive_peak_${target} ${target} peak.target.cpp)
  target_sources(_loops PRIVATE $<TARGET_OBJECTS:ogive_peak_${target}>)
endforeach()
target_link_libraries(_loops PRIVATE ogive_static)

install(TARGETS _loops LIBRARY DESTINATION ogive/_bench COMPONENT python)
