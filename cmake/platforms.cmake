# Defines the platforms that tests run on, but for the stand-ins, which tests/stand_in defines.

set(PLIMSOLL_RUNTIMES "" CACHE PATH "Where scripts/install-runtimes installed to. Every runtime is then required")

# Mesa's runtimes leak as they load, which sanitizers report. So tests that are not about OpenCL hide all runtimes.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/vendors/none)
set(plimsoll_hide_opencl OCL_ICD_VENDORS=set:${PROJECT_BINARY_DIR}/vendors/none/)
plimsoll_platform(host ENVIRONMENT ${plimsoll_hide_opencl})

set(plimsoll_if_device ${plimsoll_project_tests}/run_if_device $<TARGET_FILE:plimsoll_cli>)
foreach(driver cuda hip)
  plimsoll_platform(${driver}_gpu OPTIONAL LABELS gpu LAUNCHER ${plimsoll_if_device} ${driver})
endforeach()

# Defines the platform of an OpenCL runtime, which shows only the given .icd files.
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
  set(optional OPTIONAL)
  if(PLIMSOLL_RUNTIMES)
    set(optional "")
  endif()
  plimsoll_platform(${runtime} ${optional} LABELS opencl
                    ENVIRONMENT OCL_ICD_VENDORS=set:${vendors}/ OCL_ICD_FILENAMES=unset:
                                POCL_CACHE_DIR=set:${PROJECT_BINARY_DIR}/kernel_cache/${runtime} ${arg_ENVIRONMENT})
endfunction()

block()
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

# The tests of math would spend most of their time compiling the same kernels.
set(plimsoll_keep_sycl_kernels SYCL_CACHE_PERSISTENT=1 SYCL_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel_cache/sycl)

# The platform "sycl" is the runtime for processors that came with DPC++, and "sycl_nvidia" its CUDA back end.
block()
  if(PLIMSOLL_HAS_SYCL)
    plimsoll_platform(sycl_nvidia OPTIONAL LABELS gpu LAUNCHER ${plimsoll_if_device} sycl
                      ENVIRONMENT ONEAPI_DEVICE_SELECTOR=set:cuda:*)
    set(environment ONEAPI_DEVICE_SELECTOR=set:!cuda:*)
    find_file(cpu_runtime libintelocl.so PATHS ${sycl_root}/lib PATH_SUFFIXES intel-ocl-cpu NO_DEFAULT_PATH NO_CACHE)
    if(cpu_runtime)
      file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/vendors/sycl/intel.icd CONTENT "${cpu_runtime}\n")
      list(APPEND environment OCL_ICD_VENDORS=set:${PROJECT_BINARY_DIR}/vendors/sycl)
    endif()
    if(EXISTS ${sycl_root}/lib/libstdc++.so.6)
      list(APPEND environment LD_PRELOAD=path_list_append:${sycl_root}/lib/libstdc++.so.6)
    endif()
    set(optional OPTIONAL)
    if(PLIMSOLL_SYCL_ROOT)
      set(optional "")
    endif()
    plimsoll_platform(sycl ${optional} ENVIRONMENT ${environment})
  endif()
endblock()
