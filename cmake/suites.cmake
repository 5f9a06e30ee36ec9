# Every test is added by plimsoll_test, which gives it its labels and decides how ctest judges it.

cmake_path(SET plimsoll_project_tests NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../tests/project)

# plimsoll_platform(<name> [OPTIONAL] [LABELS <label>...] [LAUNCHER <command>...] [ENVIRONMENT <modification>...])
# A platform is what a test runs on: a stand-in, a runtime or a GPU. An optional one may turn out to have no device.
function(plimsoll_platform name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OPTIONAL "" "LABELS;LAUNCHER;ENVIRONMENT")
  add_library(platform_${name} INTERFACE IMPORTED GLOBAL)
  foreach(key OPTIONAL LABELS LAUNCHER ENVIRONMENT)
    set_property(TARGET platform_${name} PROPERTY PLATFORM_${key} ${arg_${key}})
  endforeach()
endfunction()

# plimsoll_test(<name> [ON <platform>] [OPTIONAL] [SLOW] [CASES <label>...] COMMAND <command>...
#               [ENVIRONMENT <variable>=<value>...] [PRINTS <pattern>])
#
# ON        The test is left out if the platform was not found.
# OPTIONAL  A program that prints "lacks its device" and succeeds shows as skipped. Any other test then fails.
# SLOW      ctest starts it first, so that it is not the last to end.
# CASES     Only the cases with all these labels run, and none with a label that follows a minus. See
#           tests/common/labels.hpp.
# PRINTS    The output must match and hold no failed expectation. The exit status is ignored.
#
# The test's labels for `ctest -L` are the folders that lead to its CMake file, its platform and the platform's labels.
function(plimsoll_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIONAL;SLOW" "ON;PRINTS" "CASES;COMMAND;ENVIRONMENT")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "The test ${name} has unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(arg_ON AND NOT TARGET platform_${arg_ON})
    if(PLIMSOLL_RUNTIMES)
      message(FATAL_ERROR "The test ${name} needs the platform ${arg_ON}: run scripts/install-runtimes")
    endif()
    return()
  endif()
  foreach(key OPTIONAL LABELS LAUNCHER ENVIRONMENT)
    set(platform_${key} "")
    if(arg_ON)
      get_property(platform_${key} TARGET platform_${arg_ON} PROPERTY PLATFORM_${key})
    endif()
  endforeach()

  list(POP_FRONT arg_COMMAND program)
  if(TARGET ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  set(failures " 0 tests from 0 test suites ran")
  if(arg_OPTIONAL OR platform_OPTIONAL)
    add_test(NAME ${name} COMMAND ${plimsoll_project_tests}/run_optional ${platform_LAUNCHER} ${program} ${arg_COMMAND})
    set_property(TEST ${name} PROPERTY SKIP_RETURN_CODE 77)
  else()
    add_test(NAME ${name} COMMAND ${platform_LAUNCHER} ${program} ${arg_COMMAND})
    list(APPEND failures "lacks its device" "needs the stand-in")
  endif()
  if(arg_PRINTS)
    set_property(TEST ${name} PROPERTY PASS_REGULAR_EXPRESSION "${arg_PRINTS}")
    list(APPEND failures "line [0-9]+: ")
  endif()
  if(arg_SLOW)
    set_property(TEST ${name} PROPERTY COST 100)
  endif()

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / ";" labels "${folder}")
  list(REMOVE_ITEM labels tests)
  list(APPEND labels ${arg_ON} ${platform_LABELS})
  if(gpu IN_LIST labels)
    # Some tests fill the whole card.
    set_property(TEST ${name} PROPERTY RESOURCE_LOCK gpu)
  endif()
  if(PLIMSOLL_SANITIZE STREQUAL thread)
    list(APPEND platform_ENVIRONMENT
         "TSAN_OPTIONS=path_list_append:suppressions=${PROJECT_SOURCE_DIR}/tests/thread_sanitizer.supp")
  endif()
  list(JOIN arg_CASES " " cases)
  list(PREPEND arg_ENVIRONMENT GTEST_BRIEF=1 "PLIMSOLL_TEST_LABELS=${cases}")
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" FAIL_REGULAR_EXPRESSION "${failures}" TIMEOUT 900
                                          ENVIRONMENT "${arg_ENVIRONMENT}"
                                          ENVIRONMENT_MODIFICATION "${platform_ENVIRONMENT}")
endfunction()
