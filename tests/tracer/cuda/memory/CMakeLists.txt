# It links to the stand-in by name alone, and so runs on whichever libcuda the loader finds.
add_executable(run_budget_program program.cpp observing.cpp)
target_link_libraries(run_budget_program PRIVATE cuda_stand_in simulated_gpu ${CMAKE_DL_LIBS})
target_compile_definitions(run_budget_program PRIVATE SLOW_CONSTRUCTOR_PATH="$<TARGET_FILE:run_slow_constructor>")
plimsoll_unite(run_budget_program)
set_target_properties(run_budget_program PROPERTIES SKIP_BUILD_RPATH ON)

add_executable(run_budget_tests budget_test.cpp)
target_link_libraries(run_budget_tests PRIVATE traced_run test_main)
target_compile_definitions(run_budget_tests PRIVATE PROGRAM_PATH="$<TARGET_FILE:run_budget_program>"
                                                    LIBRARY_PATH="$<TARGET_SONAME_FILE:plimsoll>")
add_dependencies(run_budget_tests run_budget_program run_slow_constructor plimsoll)

plimsoll_test(run_budget_stand_in ON cuda_stand_in COMMAND run_budget_tests)
plimsoll_test(run_budget_hardware ON cuda_gpu CASES -stand_in COMMAND run_budget_tests)
if(NOT PLIMSOLL_SANITIZE)
  plimsoll_test(run_real_programs ON cuda_gpu
                COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/real_programs_test.py $<TARGET_FILE:plimsoll_cli>)
endif()
