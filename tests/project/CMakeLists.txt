# These test the source tree and the build themselves.

function(plimsoll_script_test name)
  plimsoll_test(${name} COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DGENERATOR=${CMAKE_GENERATOR} ${ARGN}
                                -P ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cmake)
endfunction()

plimsoll_script_test(layers)
plimsoll_script_test(verdicts -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/verdicts)
if(NOT PLIMSOLL_SANITIZE)
  plimsoll_script_test(install -DBUILD=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DREADELF=${CMAKE_READELF})
  # The install test builds it for real. This puts it in the compilation database, for the linter.
  add_executable(consumer EXCLUDE_FROM_ALL consumer/main.cpp)
  target_link_libraries(consumer PRIVATE plimsoll)
endif()
