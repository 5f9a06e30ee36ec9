# It links to the stand-in by name alone, and so runs on whichever libcuda the loader finds.
add_executable(run_budget_program program.cpp observing.cpp)
target_link_libraries(run_budget_program PRIVATE cuda_stand_in simulated_gpu ${CMAKE_DL_LIBS})
target_compile_definitions(run_budget_program PRIVATE SLOW_CONSTRUCTOR_PATH="$<TARGET_FILE:run_slow_constructor>")
plimsoll_unite(run_budget_program)
set_target_properties(run_budget_program PROPERTIES SKIP_BUILD_RPATH ON)

add_executable(run_budget_tests budget_test.cpp)
target_link_libraries(run_budget_tests PRIVATE traced_run GTest::gmock_main)
target_compile_definitions(run_budget_tests PRIVATE PROGRAM_PATH="$<TARGET_FILE:run_budget_program>"
                                                    LIBRARY_PATH="$<TARGET_SONAME_FILE:plimsoll>")
add_dependencies(run_budget_tests run_budget_program run_slow_constructor plimsoll)

set(filter *)
if(PLIMSOLL_SANITIZE MATCHES thread)
  set(filter RunHeap.*) # The others have one thread at work.
endif()
if(PLIMSOLL_SANITIZE)
  string(APPEND filter -*AnotherThreadsLoading*) # A sanitizer may need the loader itself.
endif()
plimsoll_suite(run_budget_stand_in ON run_budget_tests --gtest_brief=1 --gtest_filter=${filter})
plimsoll_use_stand_in(run_budget_stand_in)
plimsoll_test_on(cuda run_budget_hardware $<TARGET_FILE:run_budget_tests> --gtest_filter=-*stand_in*)
if(NOT PLIMSOLL_SANITIZE)
  plimsoll_test_on(cuda run_real_programs python3 ${CMAKE_CURRENT_SOURCE_DIR}/real_programs_test.py
                   $<TARGET_FILE:plimsoll_cli>)
endif()
