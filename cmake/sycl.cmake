# Finds DPC++. The core never needs it: only the SYCL modules and the programs that have kernels do.
# Each ABI of libsycl gets its own modules. Tests, examples and benchmarks use the first release that is named.
set(PLIMSOLL_SYCL_ROOT "" CACHE PATH
    "The prefix of DPC++, or one for each ABI of libsycl between colons. Without it: CMPLR_ROOT, or icpx on the PATH")
set(PLIMSOLL_MKL_ROOT "" CACHE PATH
    "The prefix of oneMKL, with include/oneapi/mkl, for each DPC++ in turn. Without it: MKLROOT")
set(PLIMSOLL_SYCL_NVIDIA_TARGET sm_75 CACHE STRING
    "The oldest NVIDIA GPU that SYCL kernels are built for, if DPC++ can and a CUDA toolkit is found, or OFF")
set(PLIMSOLL_HAS_SYCL OFF)
set(PLIMSOLL_HAS_MKL OFF)
set(sycl_abis "")

# Intel's runtimes are not instrumented: the sanitizers would report their threads' races and their leaks.
if(PLIMSOLL_SANITIZE)
  message(STATUS "Left out of a build with sanitizers: the SYCL module, its tests and its benchmarks")
  return()
endif()

string(REPLACE : ";" sycl_roots "${PLIMSOLL_SYCL_ROOT}")
if(NOT sycl_roots)
  find_program(found_icpx icpx HINTS ENV CMPLR_ROOT PATH_SUFFIXES bin NO_CACHE)
  if(NOT found_icpx)
    message(STATUS "Left out, as they need DPC++ (see PLIMSOLL_SYCL_ROOT): the SYCL module and its tests")
    return()
  endif()
  file(REAL_PATH ${found_icpx} found_icpx)
  cmake_path(GET found_icpx PARENT_PATH sycl_roots)
  cmake_path(GET sycl_roots PARENT_PATH sycl_roots)
endif()
string(REPLACE : ";" mkl_roots "${PLIMSOLL_MKL_ROOT}")
if(NOT mkl_roots)
  set(mkl_roots $ENV{MKLROOT})
endif()

foreach(root IN LISTS sycl_roots)
  set(problem "")
  if(EXISTS ${root}/lib/libsycl.so AND EXISTS ${root}/include/sycl/version.hpp)
    file(STRINGS ${root}/include/sycl/version.hpp abi REGEX "define __LIBSYCL_MAJOR_VERSION")
    string(REGEX MATCH "[0-9]+" abi "${abi}")
    # This is the newest call that the module makes.
    file(STRINGS ${root}/include/sycl/platform.hpp is_recent REGEX "khr_get_default_context")
    if(NOT abi MATCHES "^[89]$")
      set(problem "has libsycl.so.${abi}")
    elseif(NOT is_recent)
      set(problem "has an early release of libsycl.so.${abi}")
    elseif(abi IN_LIST sycl_abis)
      set(problem "is the second prefix with libsycl.so.${abi}")
    endif()
  else()
    set(problem "has no DPC++")
  endif()
  if(problem)
    set(problem "${root} ${problem}. Plimsoll supports oneAPI 2025.3 (libsycl.so.8) and 2026 (libsycl.so.9)")
    if(PLIMSOLL_SYCL_ROOT)
      message(FATAL_ERROR "PLIMSOLL_SYCL_ROOT: ${problem}")
    endif()
    message(WARNING "The SYCL module is left out, because ${problem}")
    return()
  endif()
  list(APPEND sycl_abis ${abi})
endforeach()
set(PLIMSOLL_HAS_SYCL ON)

list(GET sycl_roots 0 sycl_root)
list(GET sycl_abis 0 sycl_abi)
set(other_mkl_roots "${mkl_roots}")
list(POP_FRONT other_mkl_roots mkl_root)
set(sycl_suffix "")
include(${CMAKE_CURRENT_LIST_DIR}/sycl_libraries.cmake)

# Adds the folders once for each release, with its sycl_root, sycl_abi, sycl_suffix and PLIMSOLL_HAS_MKL. The suffix is
# empty for the first release, and is for example _9 for another.
function(plimsoll_add_sycl_folders)
  set(first_abi ${sycl_abi})
  foreach(release IN ZIP_LISTS sycl_roots sycl_abis mkl_roots)
    if(NOT release_0)
      break()
    elseif(NOT release_1 EQUAL first_abi)
      set(sycl_root ${release_0})
      set(sycl_abi ${release_1})
      set(mkl_root ${release_2})
      set(sycl_suffix _${sycl_abi})
      include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/sycl_libraries.cmake)
      set(CMAKE_EXPORT_COMPILE_COMMANDS OFF) # The linter reads each source once.
    endif()
    foreach(folder IN LISTS ARGN)
      add_subdirectory(${folder} ${folder}${sycl_suffix})
    endforeach()
  endforeach()
endfunction()

# Gives the options with which the DPC++ in sycl_root builds for NVIDIA's GPUs too, or none if it cannot. As for math on
# CUDA, the result is PTX, which each card compiles when it first loads it. So no assembler runs.
function(plimsoll_sycl_nvidia_options variable)
  set(${variable} "" PARENT_SCOPE)
  if(NOT PLIMSOLL_SYCL_NVIDIA_TARGET OR NOT PLIMSOLL_USE_CUDA_TOOLKIT)
    return()
  endif()
  find_package(CUDAToolkit QUIET)
  file(GLOB device_library ${sycl_root}/lib/clc/*libspirv-nvptx64*.bc ${sycl_root}/lib/clang/*/lib/*libspirv-nvptx64*.bc)
  if(CUDAToolkit_FOUND AND device_library)
    set(tools ${PROJECT_BINARY_DIR}/sycl_nvidia)
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fatbinary.in ${tools}/fatbinary @ONLY)
    cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
    set(${variable} -fsycl-targets=spir64,nvidia_gpu_${PLIMSOLL_SYCL_NVIDIA_TARGET} --cuda-path=${toolkit} -B${tools}
                    --ptxas-path=true -Wno-unknown-cuda-version -Wno-unused-command-line-argument PARENT_SCOPE)
  endif()
endfunction()

# Builds bin/`name` from one source with kernels, against the public headers and libplimsoll.so.
function(plimsoll_sycl_program name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OPTIONS;LIBRARIES")
  cmake_path(ABSOLUTE_PATH source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  set(icpx ${sycl_root}/bin/icpx -fsycl ${arg_OPTIONS})
  # These programs are never installed, so a second target is worth its time only if this DPC++ can run it.
  if(EXISTS ${sycl_root}/lib/libur_adapter_cuda.so.0)
    plimsoll_sycl_nvidia_options(nvidia_options)
    list(APPEND icpx ${nvidia_options})
  endif()
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${icpx} -std=c++20 ${warnings} -I${PROJECT_SOURCE_DIR}/include
            -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} DEPFILE ${object}.d VERBATIM)
  list(TRANSFORM arg_LIBRARIES REPLACE ".+" "$<TARGET_LINKER_FILE:\\0>" OUTPUT_VARIABLE libraries)
  add_custom_command(OUTPUT ${program}
    COMMAND ${icpx} ${object} ${libraries} $<TARGET_LINKER_FILE:plimsoll> -o ${program}
            -Wl,-rpath,$<TARGET_FILE_DIR:plimsoll> -Wl,-rpath,${sycl_root}/lib
    DEPENDS ${object} plimsoll ${arg_LIBRARIES} VERBATIM)
  add_custom_target(${name}_program ALL DEPENDS ${program})
  add_dependencies(${name}_program plimsoll_sycl)

  # Never built. It puts the source in the compilation database as host code, for the linter.
  add_library(${name}_host OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name}_host PRIVATE plimsoll sycl_runtime ${arg_LIBRARIES})
endfunction()
