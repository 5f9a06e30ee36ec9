# The analysis has one thread.
if(PLIMSOLL_SANITIZE MATCHES thread)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(report_tests ${sources} ../fuzz/analysis_checks.cpp ../../common/manual_driver.cpp)
target_link_libraries(report_tests PRIVATE plimsoll_internal simulated_gpu test_main test_process)
target_compile_definitions(report_tests PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
plimsoll_unite(report_tests)
plimsoll_test(report COMMAND report_tests)

# scripts/fuzz builds them for real. This puts them in the compilation database, for the linter.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ../fuzz/analysis.cpp ../fuzz/readers.cpp)
target_include_directories(fuzz_targets PRIVATE ../.. ../../../src)
