# One suite for OpenCL and SYCL. Each of its tests runs the program that PLIMSOLL_TEST_PROGRAM names.
if(NOT OpenCL_FOUND)
  return()
endif()

add_executable(run_opencl_program ../opencl/program.cpp)
target_link_libraries(run_opencl_program PRIVATE plimsoll OpenCL::OpenCL)
target_compile_options(run_opencl_program PRIVATE -g1)
add_executable(run_closing_program ../opencl/closing_program.c)
target_include_directories(run_closing_program SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_compile_definitions(run_closing_program PRIVATE _GNU_SOURCE)
target_link_libraries(run_closing_program PRIVATE ${CMAKE_DL_LIBS})
add_library(run_plain_loader MODULE ../opencl/plain_loader.c)
set_target_properties(run_plain_loader PROPERTIES OUTPUT_NAME OpenCL_plain
                                                  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(sources scenes_test.cpp ../opencl/layer_test.cpp ../opencl/real_programs_test.cpp
            ../sycl/subscriber_test.cpp)
add_executable(run_queue_tests ${sources})
target_link_libraries(run_queue_tests PRIVATE observation test_main)
target_compile_definitions(run_queue_tests PRIVATE
  QUIRKS_LAYER_PATH="$<TARGET_FILE:quirks_layer>" PLAIN_LOADER_PATH="$<TARGET_FILE:run_plain_loader>"
  CLOSING_PROGRAM_PATH="$<TARGET_FILE:run_closing_program>" STAND_IN_DIRECTORY="${stand_in_directory}"
  ARRAYS_SCRIPT_PATH="${CMAKE_CURRENT_SOURCE_DIR}/../opencl/arrays.py")
plimsoll_unite(run_queue_tests)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP UnifiedSource_all)
add_dependencies(run_queue_tests run_opencl_program run_closing_program quirks_layer run_plain_loader
                 cuda_stand_in)

# Each case is labelled with the runtimes that it runs on.
foreach(runtime pocl intel rusticl cuda_loader two_vendors)
  plimsoll_test(run_opencl_${runtime} ON ${runtime} CASES ${runtime} COMMAND run_queue_tests
                ENVIRONMENT PLIMSOLL_TEST_PROGRAM=$<TARGET_FILE:run_opencl_program>)
endforeach()

if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()
add_library(ur_abi_check OBJECT ../sycl/abi_check.cpp)
target_include_directories(ur_abi_check PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ur_abi_check PRIVATE sycl_runtime)

plimsoll_sycl_program(run_sycl_program ../sycl/program.cpp OPTIONS -O0 -Xarch_host -gline-tables-only)
plimsoll_test(run_sycl ON sycl CASES sycl COMMAND run_queue_tests
              ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program)
