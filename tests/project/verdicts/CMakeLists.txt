# Made-up suites, each named after the verdict that ctest must give it. verdicts.cmake runs them.
cmake_minimum_required(VERSION 3.25)
project(verdicts NONE)
enable_testing()
include(../../../cmake/suites.cmake)

plimsoll_suite(Passed_optional OFF true)
plimsoll_suite(Passed_required ON true)
plimsoll_suite(Skipped_optional OFF sh -c "echo lacks its device >&2")
plimsoll_suite(Failed_required_but_skipped ON echo lacks its device)
plimsoll_suite(Failed_beside_a_skip OFF sh -c "echo lacks its device && false")
plimsoll_suite(Failed_by_a_signal_after_a_skip OFF sh -c "echo lacks its device && kill $$")
plimsoll_suite(Failed_with_no_case OFF echo "[==========] 0 tests from 0 test suites ran.")
