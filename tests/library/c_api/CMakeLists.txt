# Further arguments go to plimsoll_test.
function(plimsoll_c_test name source)
  add_executable(${name}_test ${source})
  target_link_libraries(${name}_test PRIVATE plimsoll)
  set_target_properties(${name}_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
  plimsoll_test(${name} ${ARGN} COMMAND ${name}_test)
endfunction()

plimsoll_c_test(c_api c_api_test.c ON host)
plimsoll_c_test(c_math math_test.c)
plimsoll_c_test(c_planner planner_test.c)
plimsoll_c_test(c_recording recording_test.c)
plimsoll_c_test(c_releases releases_test.c)
plimsoll_test(c_api_stand_in ON cuda_stand_in COMMAND c_api_test)

plimsoll_test(c_exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:plimsoll>
                                -DHEADERS=${PROJECT_SOURCE_DIR}/include/plimsoll
                                -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
