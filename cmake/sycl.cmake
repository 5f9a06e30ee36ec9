# Finds DPC++. The core never needs it: only the SYCL module and the programs that have kernels do.
set(PLIMSOLL_SYCL_ROOT "" CACHE PATH "The prefix of DPC++, with bin/icpx. Without it: CMPLR_ROOT, or icpx on the PATH")
set(PLIMSOLL_HAS_SYCL OFF)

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

# For code without kernels, which the ordinary compiler builds.
add_library(sycl_runtime INTERFACE IMPORTED)
target_include_directories(sycl_runtime INTERFACE ${sycl_root}/include)
target_link_libraries(sycl_runtime INTERFACE ${sycl_root}/lib/libsycl.so)
target_compile_definitions(sycl_runtime INTERFACE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)

# Builds bin/`name` from one source with kernels, against the public headers and libplimsoll.so.
function(plimsoll_sycl_program name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OPTIONS;LIBRARIES")
  cmake_path(ABSOLUTE_PATH source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  set(icpx ${sycl_root}/bin/icpx -fsycl ${arg_OPTIONS})
  add_custom_command(OUTPUT ${object}
    COMMAND ${icpx} -std=c++20 ${warnings} -I${PROJECT_SOURCE_DIR}/include -MD -MF ${object}.d -c ${source} -o ${object}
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

# Lets the named tests see the CPU runtime that came with the compiler. They fail on "lacks its device" if
# PLIMSOLL_SYCL_ROOT was given, and are skipped otherwise.
function(plimsoll_use_sycl_runtime)
  find_file(cpu_runtime libintelocl.so PATHS ${sycl_root}/lib PATH_SUFFIXES intel-ocl-cpu NO_DEFAULT_PATH NO_CACHE)
  if(cpu_runtime)
    set(vendors ${PROJECT_BINARY_DIR}/sycl_vendors)
    file(CONFIGURE OUTPUT ${vendors}/intel.icd CONTENT "${cpu_runtime}\n")
    set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT_MODIFICATION OCL_ICD_VENDORS=set:${vendors})
  endif()
  # That runtime vanishes if the system's older libstdc++ is loaded first.
  if(EXISTS ${sycl_root}/lib/libstdc++.so.6)
    set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT_MODIFICATION
                                              LD_PRELOAD=path_list_append:${sycl_root}/lib/libstdc++.so.6)
  endif()
  if(PLIMSOLL_SYCL_ROOT)
    set_property(TEST ${ARGN} APPEND PROPERTY FAIL_REGULAR_EXPRESSION "lacks its device")
  else()
    set_property(TEST ${ARGN} APPEND PROPERTY SKIP_REGULAR_EXPRESSION "lacks its device")
  endif()
endfunction()
