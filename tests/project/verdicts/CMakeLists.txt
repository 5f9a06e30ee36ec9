# Made-up tests, each named after the verdict that ctest must give it. verdicts.cmake runs them.
cmake_minimum_required(VERSION 3.25)
project(verdicts NONE)
enable_testing()
include(../../../cmake/suites.cmake)

plimsoll_test(Passed_optional OPTIONAL COMMAND true)
plimsoll_test(Passed_required COMMAND true)
plimsoll_test(Skipped_optional OPTIONAL COMMAND sh -c "echo lacks its device >&2")
plimsoll_test(Failed_required_but_skipped COMMAND echo lacks its device)
plimsoll_test(Failed_without_its_stand_in COMMAND echo needs the stand-in)
plimsoll_test(Failed_beside_a_skip OPTIONAL COMMAND sh -c "echo lacks its device && false")
plimsoll_test(Failed_by_a_signal_after_a_skip OPTIONAL COMMAND sh -c "echo lacks its device && kill $$")
plimsoll_test(Failed_with_the_status_of_a_skip OPTIONAL COMMAND sh -c "exit 77")
plimsoll_test(Failed_with_no_case OPTIONAL COMMAND echo "[==========] 0 tests from 0 test suites ran.")

# These programs take the place of `plimsoll devices`.
file(CONFIGURE OUTPUT one_gpu CONTENT "#!/bin/sh\necho 'cuda:0 A GPU'\n")
file(CHMOD ${PROJECT_BINARY_DIR}/one_gpu PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
plimsoll_platform(present OPTIONAL LAUNCHER ${plimsoll_project_tests}/run_if_device ${PROJECT_BINARY_DIR}/one_gpu cuda)
plimsoll_platform(absent OPTIONAL LAUNCHER ${plimsoll_project_tests}/run_if_device true cuda)
plimsoll_platform(unlisted OPTIONAL LAUNCHER ${plimsoll_project_tests}/run_if_device false cuda)

plimsoll_test(Passed_on_a_gpu ON present COMMAND true)
plimsoll_test(Failed_on_a_gpu ON present COMMAND sh -c "exit 77")
plimsoll_test(Skipped_without_a_gpu ON absent COMMAND false)
plimsoll_test(Failed_to_list_the_gpus ON unlisted COMMAND true)
