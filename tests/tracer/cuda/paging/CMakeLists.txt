# Only its name matters.
add_library(run_video_decoder MODULE ../../empty.c)
set_target_properties(run_video_decoder PROPERTIES OUTPUT_NAME nvcuvid
                                                   LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(name newer_caller upper_runtime)
  add_library(run_${name} MODULE ${name}.c)
  target_link_libraries(run_${name} PRIVATE cuda_stand_in)
  set_target_properties(run_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# It links to the stand-in by name alone, and so runs on whichever libcuda the loader finds.
add_executable(run_paging_program program.cpp gate_scenarios.cpp random_scenario.cpp route_scenarios.cpp)
target_link_libraries(run_paging_program PRIVATE cuda_stand_in simulated_gpu ${CMAKE_DL_LIBS})
target_compile_definitions(run_paging_program PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}"
                                                      VIDEO_DECODER_PATH="$<TARGET_FILE:run_video_decoder>"
                                                      NEWER_CALLER_PATH="$<TARGET_FILE:run_newer_caller>"
                                                      UPPER_RUNTIME_PATH="$<TARGET_FILE:run_upper_runtime>")
add_dependencies(run_paging_program run_video_decoder run_newer_caller run_upper_runtime)
plimsoll_unite(run_paging_program)
set_target_properties(run_paging_program PROPERTIES SKIP_BUILD_RPATH ON)

add_executable(run_paging_tests paging_test.cpp)
target_link_libraries(run_paging_tests PRIVATE observation test_main)
target_compile_definitions(run_paging_tests PRIVATE PROGRAM_PATH="$<TARGET_FILE:run_paging_program>")
add_dependencies(run_paging_tests run_paging_program plimsoll)

plimsoll_test(run_paging_stand_in ON cuda_stand_in COMMAND run_paging_tests)
plimsoll_test(run_paging_hardware ON cuda_gpu CASES -stand_in COMMAND run_paging_tests)
