# Running a program under `plimsoll run`, and reading what it recorded.
add_library(traced_run STATIC EXCLUDE_FROM_ALL traced_run.cpp)
target_link_libraries(traced_run PUBLIC plimsoll_internal test_process)
target_compile_definitions(traced_run PRIVATE COMMAND_PATH="$<TARGET_FILE:plimsoll_cli>")
add_dependencies(traced_run plimsoll_cli)
# The same with the run's report.
add_library(observation STATIC EXCLUDE_FROM_ALL observation.cpp)
target_link_libraries(observation PUBLIC traced_run GTest::gmock nlohmann_json::nlohmann_json)

# These name the targets of each release of oneAPI but the first.
list(TRANSFORM sycl_abis PREPEND _ OUTPUT_VARIABLE other_sycl_suffixes)
list(POP_FRONT other_sycl_suffixes)

add_subdirectory(cuda)
add_subdirectory(cuda/memory)
add_subdirectory(cuda/paging)
# A sanitized tracer cannot be loaded into the system's programs.
if(NOT PLIMSOLL_SANITIZE)
  add_subdirectory(queues)
endif()
add_subdirectory(memory)
if(PLIMSOLL_SANITIZE)
  return()
endif()
if(TARGET run_queue_tests)
  add_subdirectory(level_zero)
endif()

set(programs ${CMAKE_CURRENT_BINARY_DIR}/programs)
add_library(run_probe SHARED probe.cpp)
target_include_directories(run_probe PRIVATE ../../src ../../include)
target_compile_definitions(run_probe PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_link_libraries(run_probe PRIVATE ${CMAKE_DL_LIBS})
add_executable(run_program program.cpp)
target_link_libraries(run_program PRIVATE run_probe Threads::Threads ${CMAKE_DL_LIBS})
# The same code at the same addresses, with frames of two sizes.
foreach(bytes 256 512)
  add_library(run_plugin_${bytes} MODULE plugin.c)
  target_compile_definitions(run_plugin_${bytes} PRIVATE FRAME_BYTES=${bytes})
endforeach()
add_executable(run_static empty.c)
target_link_options(run_static PRIVATE -static)
add_executable(run_self_recording self_recording.cpp)
target_link_libraries(run_self_recording PRIVATE plimsoll)
set(targets run_self_recording run_probe run_program run_plugin_256 run_plugin_512 run_static)
foreach(target IN LISTS targets)
  target_compile_options(${target} PRIVATE -O2 -g -fno-optimize-sibling-calls)
  target_link_options(${target} PRIVATE LINKER:--build-id)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${programs} LIBRARY_OUTPUT_DIRECTORY ${programs})
endforeach()

add_executable(run_tests command_line_test.cpp passing_on_test.cpp recording_test.cpp self_recording_test.cpp
                         stacks_test.cpp symbols_test.cpp)
target_link_libraries(run_tests PRIVATE traced_run test_main)
target_compile_definitions(run_tests PRIVATE PROGRAMS="${programs}" TESTS="${CMAKE_CURRENT_SOURCE_DIR}"
                                             TRACER_PATH="$<TARGET_FILE:plimsoll_inject>")
plimsoll_unite(run_tests)
add_dependencies(run_tests ${targets})
plimsoll_test(run COMMAND run_tests)
