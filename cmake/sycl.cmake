# Finds DPC++. The core never needs it: only the SYCL module and the programs that have kernels do.
set(PLIMSOLL_SYCL_ROOT "" CACHE PATH "The prefix of DPC++, with bin/icpx. Without it: CMPLR_ROOT, or icpx on the PATH")
set(PLIMSOLL_MKL_ROOT "" CACHE PATH "The prefix of oneMKL for that DPC++, with include/oneapi/mkl. Without it: MKLROOT")
set(PLIMSOLL_HAS_SYCL OFF)
set(PLIMSOLL_HAS_MKL OFF)

# Intel's runtimes are not instrumented: the sanitizers would report their threads' races and their leaks.
if(PLIMSOLL_SANITIZE)
  message(STATUS "Left out of a build with sanitizers: the SYCL module, its tests and its benchmarks")
  return()
endif()

set(sycl_root ${PLIMSOLL_SYCL_ROOT})
if(NOT sycl_root)
  find_program(found_icpx icpx HINTS ENV CMPLR_ROOT PATH_SUFFIXES bin NO_CACHE)
  if(found_icpx)
    file(REAL_PATH ${found_icpx} found_icpx)
    cmake_path(GET found_icpx PARENT_PATH sycl_root)
    cmake_path(GET sycl_root PARENT_PATH sycl_root)
  endif()
endif()

# khr_get_default_context is the newest call that the module makes.
set(sycl_is_recent "")
if(sycl_root AND EXISTS ${sycl_root}/lib/libsycl.so AND EXISTS ${sycl_root}/include/sycl/platform.hpp)
  file(STRINGS ${sycl_root}/include/sycl/platform.hpp sycl_is_recent REGEX "khr_get_default_context")
endif()
if(NOT sycl_is_recent)
  if(PLIMSOLL_SYCL_ROOT)
    message(FATAL_ERROR "PLIMSOLL_SYCL_ROOT: ${sycl_root} has no DPC++, or one that is too old. 2025.3 works")
  endif()
  message(STATUS "Left out, as they need a recent DPC++ (see PLIMSOLL_SYCL_ROOT): the SYCL module and its tests")
  return()
endif()
set(PLIMSOLL_HAS_SYCL ON)
set(sycl_library_folders ${sycl_root}/lib)

# For code without kernels, which the ordinary compiler builds.
add_library(sycl_runtime INTERFACE IMPORTED)
target_include_directories(sycl_runtime INTERFACE ${sycl_root}/include)
target_link_libraries(sycl_runtime INTERFACE ${sycl_root}/lib/libsycl.so)
target_compile_definitions(sycl_runtime INTERFACE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)

# Intel's wheels have the libraries only under their versioned names.
function(plimsoll_find_mkl_libraries variable)
  set(libraries "")
  foreach(name IN LISTS ARGN)
    file(GLOB found ${mkl_root}/lib/libmkl_${name}.so*)
    if(NOT found)
      set(${variable} "" PARENT_SCOPE)
      return()
    endif()
    list(GET found 0 found)
    list(APPEND libraries ${found})
  endforeach()
  set(${variable} ${libraries} PARENT_SCOPE)
endfunction()

set(mkl_root ${PLIMSOLL_MKL_ROOT})
if(NOT mkl_root)
  set(mkl_root $ENV{MKLROOT})
endif()
if(mkl_root AND EXISTS ${mkl_root}/include/oneapi/mkl/dft.hpp)
  plimsoll_find_mkl_libraries(mkl_libraries sycl_blas sycl_lapack sycl_dft intel_ilp64 tbb_thread core)
  plimsoll_find_mkl_libraries(mkl_sparse_library sycl_sparse) # Only a peer, for tests and benchmarks.
  # conda-forge has TBB in the compiler's prefix, and Intel's installer beside it.
  find_library(tbb_library NAMES libtbb.so.12 HINTS ${sycl_root} ${mkl_root} ENV TBBROOT ${mkl_root}/../../tbb/latest
               PATH_SUFFIXES lib NO_CACHE)
endif()
if(mkl_libraries AND tbb_library)
  set(PLIMSOLL_HAS_MKL ON)
  cmake_path(GET tbb_library PARENT_PATH tbb_folder)
  list(APPEND sycl_library_folders ${mkl_root}/lib ${tbb_folder})
  list(REMOVE_DUPLICATES sycl_library_folders)
  add_library(onemkl INTERFACE IMPORTED)
  target_include_directories(onemkl INTERFACE ${mkl_root}/include)
  target_compile_definitions(onemkl INTERFACE MKL_ILP64)
  # Its libraries do not name each other, and TBB may want the newer libstdc++ that lies beside it.
  target_link_libraries(onemkl INTERFACE -Wl,--push-state,--no-as-needed ${mkl_libraries} ${tbb_library}
                                         -Wl,--pop-state sycl_runtime)
  target_link_options(onemkl INTERFACE LINKER:--allow-shlib-undefined)
elseif(PLIMSOLL_MKL_ROOT)
  message(FATAL_ERROR "PLIMSOLL_MKL_ROOT: ${mkl_root} lacks oneMKL's SYCL libraries or headers, or TBB. 2025.3 works")
else()
  message(STATUS "Left out, as they need oneMKL (see PLIMSOLL_MKL_ROOT): dense operations and FFTs on SYCL")
endif()

# Builds bin/`name` from one source with kernels, against the public headers and libplimsoll.so.
function(plimsoll_sycl_program name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OPTIONS;LIBRARIES")
  cmake_path(ABSOLUTE_PATH source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  set(icpx ${sycl_root}/bin/icpx -fsycl ${arg_OPTIONS})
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
