cmake_minimum_required(VERSION 3.18...3.31)

# The kernel uses GCC's extensions, which Visual Studio's clang has and its own compiler lacks.
if(CMAKE_GENERATOR MATCHES "Visual Studio" AND NOT CMAKE_GENERATOR_TOOLSET)
  set(CMAKE_GENERATOR_TOOLSET ClangCL)
endif()
project(lexel LANGUAGES NONE)

string(CONCAT advice "install g++ (Debian, Ubuntu), gcc-c++ (Fedora), the Xcode command line tools "
       "(macOS), or Visual Studio's \"C++ Clang tools for Windows\", of version 19 or later.")
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "Lexel needs a C++17 compiler: ${advice}")
endif()
enable_language(CXX)
# For Windows, an older clang hides the vector instructions that a whole file is not built for.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC"
   OR (CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19))
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} cannot build Lexel: "
                      "${advice}")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(LEXEL_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(LEXEL_SANITIZE)
  add_compile_definitions(LEXEL_SANITIZED)
  add_compile_options(-fsanitize=${LEXEL_SANITIZE} -fno-sanitize-recover=all -g1 -O1 -w)
  add_link_options(-fsanitize=${LEXEL_SANITIZE})
endif()

if(MINGW)
  add_link_options(-static)  # Python would not find the compiler's own libraries
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # which does not align its stack for AVX on Windows
    add_compile_options(-Wa,-muse-unaligned-vector-move)
  endif()
endif()

# A module is every source in its folders of native/.
function(lexel_module name)
  list(TRANSFORM ARGN REPLACE "(.+)" "native/\\1/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  nanobind_add_module(${name} NOMINSIZE NOSTRIP ${sources})
  target_include_directories(${name} PRIVATE native)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION lexel)
endfunction()

lexel_module(_kernel tables text split models encode simd python)
lexel_module(_jsonl jsonl)
lexel_module(_trainer train)
