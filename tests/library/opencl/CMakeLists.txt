find_package(OpenCL QUIET)
if(OpenCL_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  target_sources(plimsoll_tests PRIVATE ${sources})
  set_source_files_properties(${sources} TARGET_DIRECTORY plimsoll_tests PROPERTIES UNITY_GROUP UnifiedSource_opencl)
  target_include_directories(plimsoll_tests SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(plimsoll_tests PRIVATE ${OpenCL_LIBRARIES})
  target_compile_definitions(plimsoll_tests PRIVATE CL_TARGET_OPENCL_VERSION=300)

  add_library(faulty_runtime MODULE faulty_runtime.cpp)
  target_include_directories(faulty_runtime SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  set_target_properties(faulty_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_definitions(plimsoll_tests PRIVATE FAULTY_RUNTIME_PATH="$<TARGET_FILE:faulty_runtime>")
  add_dependencies(plimsoll_tests faulty_runtime)

  add_library(tiles_layer MODULE tiles_layer.cpp)
  target_include_directories(tiles_layer SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  set_target_properties(tiles_layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(plimsoll_tests tiles_layer)
elseif(PLIMSOLL_RUNTIMES)
  message(FATAL_ERROR "OpenCL's headers or loader are missing: run scripts/install-runtimes")
else()
  message(NOTICE "Leaving out the tests that call OpenCL themselves: its headers or loader are missing")
endif()

set(suite plimsoll_tests --gtest_brief=1 --gtest_filter=*/opencl*)

# The runtimes are not built with the sanitizers. ThreadSanitizer cannot see the order that their events give,
# and AddressSanitizer must load before the libstdc++ that those from conda-forge need. PoCL keeps its
# compiler's memory to the end, which would count as leaks.
if(PLIMSOLL_SANITIZE)
  if(NOT PLIMSOLL_SANITIZE MATCHES thread)
    plimsoll_test_with(pocl opencl_pocl COMMAND ${suite} ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
  endif()
  return()
endif()

foreach(runtime pocl pocl7 rusticl intel)
  plimsoll_test_with(${runtime} opencl_${runtime} COMMAND ${suite})
endforeach()

# The best models of those four are fine SVM, USM and buffers. These are the others.
function(plimsoll_test_model runtime model)
  plimsoll_test_with(${runtime} opencl_${runtime}_${model} COMMAND ${suite} ENVIRONMENT PLIMSOLL_OPENCL_MEMORY=${model})
endfunction()
plimsoll_test_model(intel system_svm)
plimsoll_test_model(pocl coarse_svm)
plimsoll_test_model(pocl7 device_address)
# Rusticl has neither sub-devices nor queues that are out of order.
plimsoll_test_model(pocl buffers)

plimsoll_test_with(two_vendors opencl_two_vendors COMMAND ${suite})
plimsoll_test_with(pocl opencl_small_device COMMAND plimsoll_tests --gtest_filter=*OpenClMemory.ALazy*/opencl
                   ENVIRONMENT POCL_MEMORY_LIMIT=1)
if(TARGET tiles_layer)
  plimsoll_test_with(pocl opencl_tiles COMMAND plimsoll_tests --gtest_filter=*OpenClTiles*
                     ENVIRONMENT OPENCL_LAYERS=$<TARGET_FILE:tiles_layer> POCL_MAX_PTHREAD_COUNT=2)
endif()
