# support, library, tracer and command mirror src. docs/testing.md describes the other folders and the labels.

find_package(GTest CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND AND PLIMSOLL_RUNTIMES)
  message(FATAL_ERROR "OpenCL's loader is missing: run scripts/install-runtimes")
elseif(NOT OpenCL_FOUND)
  message(NOTICE "Leaving out the tests that call OpenCL themselves: its loader is missing")
endif()
configure_file(.clang-tidy .clang-tidy COPYONLY)

add_subdirectory(common)
add_subdirectory(stand_in)

# All that follows takes longer to optimise than to run, unless it says otherwise.
add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-O0>)
# Compiling the large suites takes longer than running them. The code under test keeps all its sanitizers.
set(quickly_compiled -fno-sanitize=undefined)
# Sanitizers make the random tests slow, so those try fewer seeds.
set(few_seeds "")
if(PLIMSOLL_SANITIZE)
  set(few_seeds PLIMSOLL_TEST_SEEDS=3)
endif()

# The main suite has the tests of each folder of support, library and command that has no CMake file of its own.
file(GLOB test_sources CONFIGURE_DEPENDS support/*/*_test.cpp library/*/*_test.cpp command/*/*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/(support/abi|library/math|command/report)/[^/]*$")
add_executable(plimsoll_tests ${test_sources} common/manual_driver.cpp common/rig.cpp)
target_link_libraries(plimsoll_tests PRIVATE plimsoll_internal simulated_gpu test_main test_process
                                             nlohmann_json::nlohmann_json)
target_compile_options(plimsoll_tests PRIVATE ${quickly_compiled})
target_compile_definitions(plimsoll_tests PRIVATE
  COMMAND_PATH="$<TARGET_FILE:plimsoll_cli>" TEST_PROGRAM_PATH="$<TARGET_FILE:test_program>"
  STAND_IN_DIRECTORY="${stand_in_directory}" SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
add_dependencies(plimsoll_tests plimsoll_cli test_program lifetime_program cuda_stand_in)

plimsoll_test(core ON host SLOW CASES -cuda -hip -opencl -sycl COMMAND plimsoll_tests ENVIRONMENT ${few_seeds})
set_property(TEST core APPEND PROPERTY LABELS support library command)

add_subdirectory(support/abi)
add_subdirectory(library)
add_subdirectory(tracer)
add_subdirectory(command/render)
add_subdirectory(command/report)
add_subdirectory(integrations)
add_subdirectory(project)

# The folders of the OpenCL and SYCL drivers have added their sources by now.
plimsoll_unite(plimsoll_tests)
