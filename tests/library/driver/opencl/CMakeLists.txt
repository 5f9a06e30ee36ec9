# The runtimes are not built with the sanitizers, so ThreadSanitizer cannot see the order that their events give.
if(PLIMSOLL_SANITIZE MATCHES thread)
  return()
endif()

if(OpenCL_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  target_sources(plimsoll_tests PRIVATE ${sources})
  target_link_libraries(plimsoll_tests PRIVATE ${OpenCL_LIBRARIES})
  target_compile_definitions(plimsoll_tests PRIVATE CL_TARGET_OPENCL_VERSION=300
                                                    FAULTY_RUNTIME_PATH="$<TARGET_FILE:faulty_runtime>")
  add_dependencies(plimsoll_tests faulty_runtime quirks_layer)
endif()

# plimsoll_test_opencl(<name> <runtime> <variable>=<value>...)
function(plimsoll_test_opencl name runtime)
  plimsoll_test(opencl_${name} ON ${runtime} CASES opencl COMMAND plimsoll_tests ENVIRONMENT ${ARGN})
endfunction()

# AddressSanitizer must load before the libstdc++ that the runtimes from conda-forge need. PoCL keeps its compiler's
# memory to the end, which would count as leaks.
if(PLIMSOLL_SANITIZE)
  plimsoll_test_opencl(pocl pocl ASAN_OPTIONS=detect_leaks=0)
  return()
endif()

foreach(runtime pocl pocl7 rusticl intel two_vendors)
  plimsoll_test_opencl(${runtime} ${runtime})
endforeach()

# The best memory models of those runtimes are fine SVM, USM and buffers. These are the others.
plimsoll_test_opencl(intel_system_svm intel PLIMSOLL_OPENCL_MEMORY=system_svm)
plimsoll_test_opencl(pocl_coarse_svm pocl PLIMSOLL_OPENCL_MEMORY=coarse_svm)
plimsoll_test_opencl(pocl7_device_address pocl7 PLIMSOLL_OPENCL_MEMORY=device_address)
# Rusticl has buffers too, but neither sub-devices nor queues that are out of order.
plimsoll_test_opencl(pocl_buffers pocl PLIMSOLL_OPENCL_MEMORY=buffers)

if(OpenCL_FOUND)
  plimsoll_test(opencl_small_device ON pocl CASES small_device COMMAND plimsoll_tests ENVIRONMENT POCL_MEMORY_LIMIT=1)
  plimsoll_test(opencl_tiles ON pocl CASES tiles COMMAND plimsoll_tests
                ENVIRONMENT OPENCL_LAYERS=$<TARGET_FILE:quirks_layer> QUIRK=tiles POCL_MAX_PTHREAD_COUNT=2)
  set(two_devices "POCL_DEVICES=pthread pthread")
  plimsoll_test(opencl_svm_at_once ON pocl CASES svm COMMAND plimsoll_tests ENVIRONMENT ${two_devices})
  plimsoll_test(opencl_svm_in_turns ON pocl CASES svm COMMAND plimsoll_tests
                ENVIRONMENT ${two_devices} OPENCL_LAYERS=$<TARGET_FILE:quirks_layer> QUIRK=discrete)
endif()
