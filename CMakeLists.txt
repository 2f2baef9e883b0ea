cmake_minimum_required(VERSION 3.18...3.31)
project(lexel LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "Lexel needs a C++17 compiler: install g++ (Debian, Ubuntu), gcc-c++ (Fedora), "
                      "the Xcode command line tools (macOS) or clang-cl (Windows).")
endif()
enable_language(CXX)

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
