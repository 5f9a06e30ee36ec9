# Adds a test that needs a program. Without it the test is skipped, unless all runtimes were asked for.
function(plimsoll_report_test name program)
  find_program(PLIMSOLL_${program}_PROGRAM ${program})
  if(PLIMSOLL_${program}_PROGRAM)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
      "PLIMSOLL_COMMAND=$<TARGET_FILE:plimsoll_cli>;PLIMSOLL_BROWSER=${PLIMSOLL_chromium_PROGRAM}")
  elseif(PLIMSOLL_RUNTIMES)
    message(FATAL_ERROR "The test ${name} needs ${program}: run scripts/install-runtimes")
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped, as there is no ${program}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  endif()
endfunction()

plimsoll_report_test(report_command python3 python3 -B -m unittest test_command)
if(NOT PLIMSOLL_SANITIZE)
  plimsoll_report_test(report_page chromium python3 -B -m unittest test_page)
endif()
