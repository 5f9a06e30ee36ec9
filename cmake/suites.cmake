# How ctest judges a suite that needs a device.

set(plimsoll_project_tests ${CMAKE_CURRENT_LIST_DIR}/../tests/project)
cmake_path(NORMAL_PATH plimsoll_project_tests)

# plimsoll_suite(<name> <required> <command>...)
# A case says "lacks its device" when it is skipped for that reason. That fails a required suite, and shows any other
# as skipped unless it fails. A filter that matches no case always fails.
function(plimsoll_suite name required program)
  if(TARGET ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  set(failure " 0 tests from 0 test suites ran")
  if(required)
    add_test(NAME ${name} COMMAND ${program} ${ARGN})
    list(APPEND failure "lacks its device")
  else()
    add_test(NAME ${name} COMMAND ${plimsoll_project_tests}/run_optional ${program} ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "${failure}" TIMEOUT 900)
endfunction()

# plimsoll_test_on(<driver> <name> <command>...) is for a program that cannot start where the driver has no device.
function(plimsoll_test_on driver name)
  plimsoll_suite(${name} OFF ${plimsoll_project_tests}/run_if_device $<TARGET_FILE:plimsoll_cli> ${driver} ${ARGN})
endfunction()
