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

function(lexel_module name)
  list(TRANSFORM ARGN PREPEND native/)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION lexel)
endfunction()

lexel_module(_kernel
  batch.cpp block.cpp compile.cpp module.cpp tables.cpp text.cpp
  simd_avx2.cpp simd_avx512.cpp simd_neon.cpp simd_portable.cpp)
lexel_module(_jsonl jsonl.cpp)
lexel_module(_trainer train.cpp train_counter.cpp train_cover.cpp train_merger.cpp)
