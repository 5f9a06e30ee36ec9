# Finds the OpenCL runtimes that stand in for GPUs, lists them in plimsoll_opencl_runtimes, and runs tests on them.

set(PLIMSOLL_RUNTIMES "" CACHE PATH "Where scripts/install-runtimes installed to. Every runtime is then required")

set(plimsoll_opencl_runtimes "")

# The environment of the runtime's tests shows only the given .icd files.
function(plimsoll_find_runtime runtime)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;ENVIRONMENT")
  foreach(file IN LISTS arg_FILES)
    if(EXISTS ${file})
      continue()
    elseif(PLIMSOLL_RUNTIMES)
      message(FATAL_ERROR "The runtime ${runtime} lacks ${file}: run scripts/install-runtimes")
    endif()
    message(NOTICE "Leaving out the tests on the OpenCL runtime ${runtime}: see scripts/install-runtimes")
    return()
  endforeach()
  set(vendors ${PROJECT_BINARY_DIR}/vendors/${runtime})
  file(MAKE_DIRECTORY ${vendors})
  foreach(file IN LISTS arg_FILES)
    cmake_path(GET file FILENAME name)
    configure_file(${file} ${vendors}/${name} COPYONLY)
  endforeach()
  set_property(GLOBAL PROPERTY plimsoll_environment_of_${runtime}
               OCL_ICD_VENDORS=set:${vendors}/ OCL_ICD_FILENAMES=unset:
               POCL_CACHE_DIR=set:${PROJECT_BINARY_DIR}/kernel_cache/${runtime} ${arg_ENVIRONMENT})
  set(plimsoll_opencl_runtimes ${plimsoll_opencl_runtimes} ${runtime} PARENT_SCOPE)
endfunction()

block(PROPAGATE plimsoll_opencl_runtimes)
  set(prefix ${PROJECT_BINARY_DIR}/runtimes)
  if(PLIMSOLL_RUNTIMES)
    set(prefix ${PLIMSOLL_RUNTIMES})
  endif()
  set(vendors etc/OpenCL/vendors)
  set(intel ${prefix}/sycl/${vendors}/intel-ocl-cpu.icd)
  # The runtimes from conda-forge do not load once the system's older libstdc++ has.
  set(preload LD_PRELOAD=path_list_append:${prefix})

  plimsoll_find_runtime(pocl FILES /${vendors}/pocl.icd)
  plimsoll_find_runtime(pocl7 FILES ${prefix}/pocl/${vendors}/pocl.icd ENVIRONMENT ${preload}/pocl/lib/libstdc++.so.6)
  plimsoll_find_runtime(rusticl FILES /${vendors}/rusticl.icd ENVIRONMENT RUSTICL_ENABLE=set:llvmpipe)
  plimsoll_find_runtime(intel FILES ${intel} ENVIRONMENT ${preload}/sycl/lib/libstdc++.so.6)
  # PoCL under the CUDA toolkit's loader, which has no layers.
  plimsoll_find_runtime(cuda_loader FILES /${vendors}/pocl.icd ${prefix}/cuda_loader/nvidia/cu13/lib/libOpenCL.so.1
                        ENVIRONMENT LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/vendors/cuda_loader)
  plimsoll_find_runtime(two_vendors FILES /${vendors}/pocl.icd ${intel} ENVIRONMENT ${preload}/sycl/lib/libstdc++.so.6)
endblock()

# plimsoll_test_with(<runtime> <name> [COMMAND] <command>... [ENVIRONMENT <variable>=<value>...])
# Adds nothing if the runtime was not found.
function(plimsoll_test_with runtime name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "COMMAND;ENVIRONMENT")
  get_property(environment GLOBAL PROPERTY plimsoll_environment_of_${runtime})
  if(NOT environment)
    if(PLIMSOLL_RUNTIMES)
      message(FATAL_ERROR "There is no runtime ${runtime}")
    endif()
    return()
  endif()
  set(lack SKIP_REGULAR_EXPRESSION)
  if(PLIMSOLL_RUNTIMES)
    set(lack FAIL_REGULAR_EXPRESSION)
  endif()
  add_test(NAME ${name} COMMAND ${arg_UNPARSED_ARGUMENTS} ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${arg_ENVIRONMENT}" ENVIRONMENT_MODIFICATION "${environment}"
                                          ${lack} "lacks its device" TIMEOUT 300)
endfunction()

# For tests that list devices but are not about OpenCL. Mesa's runtimes leak as they load, which sanitizers report.
function(plimsoll_hide_opencl)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/vendors/none)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/vendors/none/)
endfunction()
