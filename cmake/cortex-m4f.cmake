# Cross-compiles for a Cortex-M4F with no operating system, with Debian's gcc-arm-none-eabi and
# libstdc++-arm-none-eabi-picolibc.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(processor "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard")
set(CMAKE_C_FLAGS_INIT "${processor} --specs=picolibc.specs")
set(CMAKE_CXX_FLAGS_INIT "${processor} --specs=picolibcpp.specs")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
