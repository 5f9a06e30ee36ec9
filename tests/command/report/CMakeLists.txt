# The analysis has one thread.
if(PLIMSOLL_SANITIZE MATCHES thread)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(report_tests ${sources} ../fuzz/analysis_checks.cpp ../../common/process.cpp)
target_include_directories(report_tests PRIVATE ../..)
target_link_libraries(report_tests PRIVATE plimsoll_internal GTest::gmock_main)
target_compile_definitions(report_tests PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
plimsoll_unite(report_tests)
set(slow "")
if(PLIMSOLL_SANITIZE)
  set(slow *RecordedWorkloads*)
endif()
add_test(NAME report COMMAND report_tests --gtest_brief=1 --gtest_filter=-${slow})
set_tests_properties(report PROPERTIES TIMEOUT 300)

# scripts/fuzz builds them for real. This puts them in the compilation database, for the linter.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ../fuzz/analysis.cpp ../fuzz/readers.cpp)
target_include_directories(fuzz_targets PRIVATE ../.. ../../../src)
