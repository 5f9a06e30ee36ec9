# A skip must never hide a failure.

cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${CMAKE_COMMAND} --fresh -S ${CMAKE_CURRENT_LIST_DIR}/verdicts -B ${SCRATCH} -G ${GENERATOR}
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${SCRATCH} OUTPUT_VARIABLE output ERROR_QUIET)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/verdicts/CMakeLists.txt suites REGEX "^plimsoll_test")
foreach(suite IN LISTS suites)
  string(REGEX MATCH "\\((([A-Za-z]+)_[a-z_]+)" match "${suite}")
  if(NOT output MATCHES "${CMAKE_MATCH_1} [.* ]+${CMAKE_MATCH_2}")
    message(FATAL_ERROR "ctest misjudged ${suite}:\n${output}")
  endif()
endforeach()

# No test may go round those rules, or choose its cases by their names.
file(GLOB_RECURSE files ${SOURCE}/tests/CMakeLists.txt ${SOURCE}/examples/CMakeLists.txt ${SOURCE}/python/CMakeLists.txt)
foreach(file IN LISTS files)
  file(STRINGS ${file} lines REGEX "add_test|SKIP_RE|gtest_filter")
  if(lines)
    message(SEND_ERROR "${file} must leave this to plimsoll_test: ${lines}")
  endif()
endforeach()
