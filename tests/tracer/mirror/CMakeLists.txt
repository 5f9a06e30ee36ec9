# One suite for OpenCL and SYCL. Each of its tests runs the program that PLIMSOLL_TEST_PROGRAM names.
find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
  message(NOTICE "Leaving out the tests of `plimsoll run` on OpenCL and SYCL: OpenCL's headers or loader are missing")
  return()
endif()

add_executable(run_opencl_program ../opencl/program.cpp)
target_link_libraries(run_opencl_program PRIVATE plimsoll OpenCL::OpenCL)
target_compile_options(run_opencl_program PRIVATE -g1)
add_executable(run_closing_program ../opencl/closing_program.c)
target_include_directories(run_closing_program SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_compile_definitions(run_closing_program PRIVATE _GNU_SOURCE)
target_link_libraries(run_closing_program PRIVATE ${CMAKE_DL_LIBS})
add_library(run_quirks_layer MODULE ../opencl/quirks_layer.cpp)
target_include_directories(run_quirks_layer SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(run_quirks_layer PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_library(run_plain_loader MODULE ../opencl/plain_loader.c)
set_target_properties(run_plain_loader PROPERTIES OUTPUT_NAME OpenCL_plain)
set_target_properties(run_quirks_layer run_plain_loader
                      PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(sources observation.cpp scenes_test.cpp ../opencl/layer_test.cpp ../opencl/real_programs_test.cpp
            ../sycl/subscriber_test.cpp)
add_executable(run_queue_tests ${sources})
target_link_libraries(run_queue_tests PRIVATE traced_run GTest::gmock_main nlohmann_json::nlohmann_json)
target_compile_definitions(run_queue_tests PRIVATE
  QUIRKS_LAYER_PATH="$<TARGET_FILE:run_quirks_layer>" PLAIN_LOADER_PATH="$<TARGET_FILE:run_plain_loader>"
  CLOSING_PROGRAM_PATH="$<TARGET_FILE:run_closing_program>" STAND_IN_DIRECTORY="${stand_in_directory}"
  ARRAYS_SCRIPT_PATH="${CMAKE_CURRENT_SOURCE_DIR}/../opencl/arrays.py")
plimsoll_unite(run_queue_tests)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP UnifiedSource_all)
add_dependencies(run_queue_tests run_opencl_program run_closing_program run_quirks_layer run_plain_loader
                 cuda_stand_in)

function(plimsoll_test_layer runtime filter)
  plimsoll_test_with(${runtime} run_opencl_${runtime} COMMAND run_queue_tests --gtest_brief=1 --gtest_filter=${filter}
                     ENVIRONMENT PLIMSOLL_TEST_PROGRAM=$<TARGET_FILE:run_opencl_program>)
endfunction()
plimsoll_test_layer(pocl Scenes*:Layer.*:Quirks.*:Pocl.*:OutOfOrder.*:Shared/*/svm:RealPrograms.*)
plimsoll_test_layer(intel Scenes.Known*:Scenes.A*Limit*:Layer.*:Quirks.*:OutOfOrder.*:Shared/*)
plimsoll_test_layer(rusticl Scenes.Known*:Scenes.ABudget*:Scenes.Overflow*)
plimsoll_test_layer(cuda_loader Scenes.Known*:Scenes.ABudget*:Layer.AProgram*:Layer.ALoader*)
plimsoll_test_layer(two_vendors TwoVendors.*)

if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()
add_library(ur_abi_check OBJECT ../sycl/abi_check.cpp)
target_include_directories(ur_abi_check PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ur_abi_check PRIVATE sycl_runtime)

plimsoll_sycl_program(run_sycl_program ../sycl/program.cpp OPTIONS -O0 -Xarch_host -gline-tables-only)
plimsoll_test_with(sycl run_sycl COMMAND run_queue_tests --gtest_brief=1 --gtest_filter=Scenes*:Subscriber.*
                   ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program)
