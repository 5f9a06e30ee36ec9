# plimsoll_pytest(<name> <pytest's arguments>...) runs pytest in this folder, on the package in the build folder.
function(plimsoll_pytest name)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python TIMEOUT 900)
  plimsoll_hide_opencl(${name})
endfunction()

plimsoll_pytest(python -m "not gpu and not stand_in")
