# Adds a module of Python tests that needs a program. Without it the test is left out, unless all runtimes are required.
function(plimsoll_report_test name module program)
  find_program(PLIMSOLL_${program}_PROGRAM ${program})
  if(PLIMSOLL_${program}_PROGRAM)
    plimsoll_test(${name} COMMAND python3 -B -m unittest ${module}
                  ENVIRONMENT PLIMSOLL_COMMAND=$<TARGET_FILE:plimsoll_cli> PLIMSOLL_BROWSER=${PLIMSOLL_chromium_PROGRAM})
    set_property(TEST ${name} PROPERTY WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  elseif(PLIMSOLL_RUNTIMES)
    message(FATAL_ERROR "The test ${name} needs ${program}: run scripts/install-runtimes")
  else()
    message(NOTICE "Leaving out the test ${name}, which needs ${program}")
  endif()
endfunction()

plimsoll_report_test(report_command test_command python3)
if(NOT PLIMSOLL_SANITIZE)
  plimsoll_report_test(report_page test_page chromium)
endif()
