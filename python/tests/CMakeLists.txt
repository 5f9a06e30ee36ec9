# plimsoll_pytest(<name> <required> <pytest's arguments>...) runs pytest here, on the package in the build folder.
function(plimsoll_pytest name required)
  plimsoll_suite(${name} ${required} ${Python_EXECUTABLE} -B -m pytest -q ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
                                          WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  plimsoll_hide_opencl(${name})
endfunction()

plimsoll_pytest(python ON -m "not gpu and not stand_in")
plimsoll_pytest(python_stand_in ON -m stand_in)
get_target_property(stand_in_directory cuda_stand_in LIBRARY_OUTPUT_DIRECTORY)
plimsoll_use_stand_in(python_stand_in)
set_property(TEST python python_stand_in APPEND PROPERTY FAIL_REGULAR_EXPRESSION "SKIPPED")

# Most of these start an interpreter and import a framework, which takes seconds of one core.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import xdist" RESULT_VARIABLE lacks_xdist ERROR_QUIET)
if(lacks_xdist)
  plimsoll_pytest(python_gpu OFF -m gpu)
else()
  plimsoll_pytest(python_gpu OFF -m gpu --numprocesses=auto --maxprocesses=8)
endif()

set(differential ${PROJECT_SOURCE_DIR}/tests/differential/test_differential.py)
plimsoll_pytest(differential_gpu OFF ${differential}::test_on_a_gpu)
plimsoll_pytest(differential_cupy ON ${differential}::test_cupys_allocator_on_the_stand_in)
plimsoll_use_stand_in(differential_cupy)
if(TARGET c10_calls)
  plimsoll_pytest(differential_c10 ON ${differential}::test_c10_on_the_stand_in)
  plimsoll_use_stand_in(differential_c10)
  set_property(TEST differential_c10 APPEND PROPERTY ENVIRONMENT PLIMSOLL_C10_CALLS=$<TARGET_FILE:c10_calls>)
endif()

if(PLIMSOLL_TORCH_DIRECTORY AND PLIMSOLL_HAS_NVCC)
  plimsoll_pytest(python_c10 ON with_real_c10.py)
  set_property(TEST python_c10 APPEND PROPERTY ENVIRONMENT PLIMSOLL_TORCH_DIRECTORY=${PLIMSOLL_TORCH_DIRECTORY}
                                                           PLIMSOLL_CUDA_RUNTIME=${CUDA_cudart_LIBRARY})
endif()

foreach(package mpi4py torch)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; assert u.find_spec('${package}')"
                  RESULT_VARIABLE lacks_${package} ERROR_QUIET)
endforeach()
if(NOT lacks_mpi4py AND system IN_LIST plimsoll_mpis)
  plimsoll_pytest(python_mpi4py ON with_launchers.py::test_mpi4py)
  list(JOIN plimsoll_mpirun_system " " mpirun)
  set_property(TEST python_mpi4py APPEND PROPERTY ENVIRONMENT PLIMSOLL_MPIRUN=${mpirun}
                                                              ${plimsoll_mpi_environment_system})
endif()
if(NOT lacks_torch)
  plimsoll_pytest(python_torchrun ON with_launchers.py::test_torchrun)
endif()
