# Cross-compiles with the Clang in Zig's toolchain (`pip install ziglang`). ZIG_TARGET is such as
# x86_64-windows-gnu, aarch64-macos, x86_64-macos or x86_64-linux-musl.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_TARGET)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${ZIG_TARGET}")
if(ZIG_TARGET MATCHES "-windows")
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_CROSSCOMPILING_EMULATOR wine)
elseif(ZIG_TARGET MATCHES "-macos")
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL true)  # it is needed only to install
elseif(ZIG_TARGET MATCHES "-linux")
  set(CMAKE_SYSTEM_NAME Linux)
else()
  message(FATAL_ERROR "ZIG_TARGET is '${ZIG_TARGET}', which names neither windows, macos nor linux")
endif()

find_program(CMAKE_AR python-zig REQUIRED)
set(CMAKE_C_COMPILER ${CMAKE_AR} cc -target ${ZIG_TARGET})
set(CMAKE_CXX_COMPILER ${CMAKE_AR} c++ -target ${ZIG_TARGET})
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT -g0)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY
    "<CMAKE_COMMAND> -E rm -f <TARGET>" "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
endforeach()
