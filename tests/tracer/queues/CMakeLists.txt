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
foreach(suffix "" ${other_sycl_suffixes})
  add_library(ur_abi_check${suffix} OBJECT ../sycl/abi_check.cpp)
  target_include_directories(ur_abi_check${suffix} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ur_abi_check${suffix} PRIVATE sycl_runtime${suffix})
endforeach()

add_library(run_old_libsycl SHARED ../sycl/old_libsycl.c)
set_target_properties(run_old_libsycl PROPERTIES OUTPUT_NAME sycl SOVERSION 7
                                                 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old)
target_sources(run_queue_tests PRIVATE ../sycl/releases_test.cpp)
set_source_files_properties(../sycl/releases_test.cpp PROPERTIES UNITY_GROUP UnifiedSource_all)
target_compile_definitions(run_queue_tests PRIVATE OLD_LIBSYCL_PATH="$<TARGET_FILE:run_old_libsycl>")
add_dependencies(run_queue_tests run_old_libsycl)

plimsoll_sycl_program(run_sycl_program ../sycl/program.cpp OPTIONS -O0 -Xarch_host -gline-tables-only)
plimsoll_test(run_sycl ON sycl CASES sycl COMMAND run_queue_tests
              ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program)
# The cases that are left out queue more kernels behind a gate than CUDA takes, have kernels that take a GPU minutes, use
# managed memory, or expect OpenCL below SYCL.
plimsoll_test(run_sycl_nvidia ON sycl_nvidia CASES sycl -skip_nvidia COMMAND run_queue_tests
              ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program)

# Another release may have come without its compiler. It runs the cases that show whether its calls are understood.
foreach(suffix IN LISTS other_sycl_suffixes)
  add_executable(run_sycl_program${suffix} ../sycl/program.cpp)
  target_link_libraries(run_sycl_program${suffix} PRIVATE plimsoll sycl_runtime${suffix} OpenCL::OpenCL ${CMAKE_DL_LIBS})
  target_compile_options(run_sycl_program${suffix} PRIVATE -O0 -g1)
  set_target_properties(run_sycl_program${suffix} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  plimsoll_test(run_sycl${suffix} ON sycl CASES sycl -findings COMMAND run_queue_tests
                ENVIRONMENT PLIMSOLL_TEST_PROGRAM=$<TARGET_FILE:run_sycl_program${suffix}>)
endforeach()
