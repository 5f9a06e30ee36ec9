# The programs run on Intel's simulated GPUs, where no command executes.
if(NOT TARGET intel_simulation)
  return()
endif()

add_library(level_zero_abi_check OBJECT abi_check.cpp)
target_include_directories(level_zero_abi_check PRIVATE ../.. ../../../src ../../../include)
target_link_libraries(level_zero_abi_check PRIVATE level_zero_headers plimsoll_embedded_fmt)

add_executable(run_level_zero_program program.cpp)
target_link_libraries(run_level_zero_program PRIVATE plimsoll level_zero intel_simulation_controls)
target_compile_options(run_level_zero_program PRIVATE -g1)
add_library(run_static_loader MODULE static_loader.cpp)
target_link_libraries(run_static_loader PRIVATE level_zero_headers ${CMAKE_DL_LIBS})
add_executable(run_plugin_host plugin_host.c)
target_link_libraries(run_plugin_host PRIVATE ${CMAKE_DL_LIBS})

target_sources(run_queue_tests PRIVATE level_zero_test.cpp)
set_source_files_properties(level_zero_test.cpp TARGET_DIRECTORY run_queue_tests PROPERTIES UNITY_GROUP UnifiedSource_all)
target_compile_definitions(run_queue_tests PRIVATE
  SIMULATE_INTEL_PATH="${plimsoll_simulate_intel}" LEVEL_ZERO_PROGRAM_PATH="$<TARGET_FILE:run_level_zero_program>"
  PLUGIN_HOST_PATH="$<TARGET_FILE:run_plugin_host>" STATIC_LOADER_PATH="$<TARGET_FILE:run_static_loader>")
add_dependencies(run_queue_tests run_level_zero_program run_static_loader run_plugin_host)

# The suites that all APIs share take a program without a launcher.
set(program ${CMAKE_CURRENT_BINARY_DIR}/simulated_program)
file(GENERATE OUTPUT ${program}
     CONTENT "#!/bin/sh\nexec '${plimsoll_simulate_intel}' max '$<TARGET_FILE:run_level_zero_program>' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
plimsoll_test(run_level_zero ON intel_max CASES level_zero COMMAND run_queue_tests
              ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${program})
plimsoll_test(run_level_zero_recorded ON intel_max CASES lists COMMAND run_queue_tests
              ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${program} PLIMSOLL_TEST_LISTS=recorded)
plimsoll_test(run_policy_level_zero ON intel_max COMMAND run_policy_tests ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${program})
plimsoll_test(run_level_zero_loaders ON intel_max CASES loaders COMMAND run_queue_tests)

foreach(suffix "" ${other_sycl_suffixes})
  plimsoll_test(run_sycl${suffix}_on_level_zero ON intel_max CASES sycl_on_level_zero COMMAND run_queue_tests
                ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program${suffix})
endforeach()
