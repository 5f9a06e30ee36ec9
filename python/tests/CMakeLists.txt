# plimsoll_pytest(<name> <pytest's arguments>...) runs pytest in this folder, on the package in the build folder.
function(plimsoll_pytest name)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python TIMEOUT 900)
  plimsoll_hide_opencl(${name})
endfunction()

plimsoll_pytest(python -m "not gpu and not stand_in")
plimsoll_pytest(python_stand_in -m stand_in)
get_target_property(stand_in_directory cuda_stand_in LIBRARY_OUTPUT_DIRECTORY)
plimsoll_use_stand_in(python_stand_in)
set_tests_properties(python python_stand_in PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED")
plimsoll_pytest(python_gpu -m gpu)
set_tests_properties(python_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "lacks its device")
if(PLIMSOLL_TORCH_DIRECTORY AND PLIMSOLL_HAS_NVCC)
  plimsoll_pytest(python_c10 with_real_c10.py)
  set_property(TEST python_c10 APPEND PROPERTY ENVIRONMENT PLIMSOLL_TORCH_DIRECTORY=${PLIMSOLL_TORCH_DIRECTORY}
                                                           PLIMSOLL_CUDA_RUNTIME=${CUDA_cudart_LIBRARY})
endif()
