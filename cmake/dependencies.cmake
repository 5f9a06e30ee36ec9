# Finds what the build cannot do without, and names all that is missing in one message.

set(missing_libraries "")
set(missing_packages "")

macro(plimsoll_require name version debian_package)
  find_package(${name} ${version} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    string(STRIP "${name} ${version}" wanted)
    list(APPEND missing_libraries "${wanted}")
    string(APPEND missing_packages " ${debian_package}")
  endif()
endmacro()

find_package(Threads REQUIRED)
plimsoll_require(ZLIB 1.2 zlib1g-dev)
plimsoll_require(fmt 9 libfmt-dev)
plimsoll_require(Boost 1.74 libboost-dev CONFIG)
plimsoll_require(OpenCLHeaders "" opencl-c-headers CONFIG)
if(PLIMSOLL_BUILD_COMMAND)
  plimsoll_require(CLI11 2 libcli11-dev)
  plimsoll_require(nlohmann_json 3.9 nlohmann-json3-dev)
  # Debian and Ubuntu install it with g++, in the compiler's own folder.
  find_library(PLIMSOLL_BACKTRACE_ARCHIVE libbacktrace.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
  find_path(PLIMSOLL_BACKTRACE_INCLUDE backtrace.h HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include)
  if(NOT PLIMSOLL_BACKTRACE_ARCHIVE OR NOT PLIMSOLL_BACKTRACE_INCLUDE)
    list(APPEND missing_libraries "libbacktrace (static)")
    string(APPEND missing_packages " g++")
  endif()
endif()
if(PLIMSOLL_BUILD_PYTHON)
  plimsoll_require(Python 3.11 python3-dev COMPONENTS Interpreter Development.Module)
endif()

if(missing_libraries)
  list(JOIN missing_libraries ", " missing_libraries)
  message(FATAL_ERROR "Plimsoll needs the headers of these, or of later versions: ${missing_libraries}. "
                      "On Debian or Ubuntu:\n sudo apt-get install${missing_packages}\n"
                      "If they are installed elsewhere, name their prefix in CMAKE_PREFIX_PATH.")
endif()

add_library(plimsoll_embedded_fmt INTERFACE IMPORTED)
target_link_libraries(plimsoll_embedded_fmt INTERFACE fmt::fmt-header-only)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_compile_options(plimsoll_embedded_fmt INTERFACE
                         $<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_LIST_DIR}/embedded_fmt.hpp>)
endif()

set(plimsoll_fmt fmt::fmt)
if(PLIMSOLL_EMBED_FMT)
  set(plimsoll_fmt plimsoll_embedded_fmt)
endif()
