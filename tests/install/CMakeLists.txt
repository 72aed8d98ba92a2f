# Checks of the built library, as its users and their linkers see it.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME examples_test COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER} CMAKE=${CMAKE_COMMAND} sh ${here}/examples.sh ${PROJECT_BINARY_DIR})
add_test(NAME samples_test COMMAND python3 ${here}/samples.py ${CMAKE_C_COMPILER}
  ${CMAKE_CXX_COMPILER} $<TARGET_FILE:ogive>)
add_executable(ogive-gelu-bits ../platforms/gelu_bits.c)
target_link_libraries(ogive-gelu-bits PRIVATE ogive)
set_target_properties(ogive-gelu-bits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME gelu_bits_test
  COMMAND sh -c "\"$0\" | diff - \"$1\"" $<TARGET_FILE:ogive-gelu-bits> ${here}/../platforms/gelu_bits.txt)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_test(NAME exports_test COMMAND sh ${here}/exports.sh $<TARGET_FILE:ogive>)
  foreach(target IN LISTS ogive_targets)
    if(DEFINED ogive_flags_${target})
      add_test(NAME ${target}_symbols_test COMMAND_EXPAND_LISTS
        COMMAND sh ${here}/symbols.sh ${target} $<TARGET_OBJECTS:ogive_${target}>)
    endif()
  endforeach()
endif()
