# plimsoll_pytest(<name> <platform> <pytest's arguments>... [ENVIRONMENT <variable>=<value>...])
# Runs pytest here, on the package in the build folder.
function(plimsoll_pytest name platform)
  plimsoll_test(${name} ON ${platform}
                ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/vendors/none/
                COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${ARGN})
  set_property(TEST ${name} PROPERTY WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

plimsoll_pytest(python host -m "not gpu and not stand_in")
plimsoll_pytest(python_stand_in cuda_stand_in -m stand_in)
set_property(TEST python python_stand_in APPEND PROPERTY FAIL_REGULAR_EXPRESSION "SKIPPED")

# Most of these start an interpreter and import a framework, which takes seconds of one core.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import xdist" RESULT_VARIABLE lacks_xdist ERROR_QUIET)
if(lacks_xdist)
  plimsoll_pytest(python_gpu cuda_gpu -m gpu)
else()
  plimsoll_pytest(python_gpu cuda_gpu -m gpu --numprocesses=auto --maxprocesses=8)
endif()

set(differential ${PROJECT_SOURCE_DIR}/tests/differential/test_differential.py)
plimsoll_pytest(differential_gpu cuda_gpu ${differential}::test_on_a_gpu)
plimsoll_pytest(differential_cupy cuda_stand_in ${differential}::test_cupys_allocator_on_the_stand_in)
if(TARGET c10_calls)
  plimsoll_pytest(differential_c10 cuda_stand_in ${differential}::test_c10_on_the_stand_in
                  ENVIRONMENT PLIMSOLL_C10_CALLS=$<TARGET_FILE:c10_calls>)
endif()

if(PLIMSOLL_TORCH_DIRECTORY AND PLIMSOLL_HAS_NVCC)
  plimsoll_pytest(python_c10 host with_real_c10.py
                  ENVIRONMENT PLIMSOLL_TORCH_DIRECTORY=${PLIMSOLL_TORCH_DIRECTORY}
                              PLIMSOLL_CUDA_RUNTIME=${CUDA_cudart_LIBRARY})
endif()

set(PLIMSOLL_DPNP_ROOT "" CACHE PATH "A prefix with the wheels of dpctl and dpnp, as scripts/install-runtimes makes it")
if(PLIMSOLL_DPNP_ROOT AND PLIMSOLL_HAS_MKL)
  set(packages ${PLIMSOLL_DPNP_ROOT}/lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
  list(JOIN sycl_library_folders : folders)
  plimsoll_pytest(python_dpnp sycl with_dpnp.py
                  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${packages}
                              LD_LIBRARY_PATH=${folders}:${PLIMSOLL_DPNP_ROOT}/lib ${plimsoll_keep_sycl_kernels})
endif()

foreach(package mpi4py torch)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; assert u.find_spec('${package}')"
                  RESULT_VARIABLE lacks_${package} ERROR_QUIET)
endforeach()
if(NOT lacks_mpi4py AND system IN_LIST plimsoll_mpis)
  list(JOIN plimsoll_mpirun_system " " mpirun)
  plimsoll_pytest(python_mpi4py host with_launchers.py::test_mpi4py
                  ENVIRONMENT PLIMSOLL_MPIRUN=${mpirun} ${plimsoll_mpi_environment_system})
endif()
if(NOT lacks_torch)
  plimsoll_pytest(python_torchrun host with_launchers.py::test_torchrun)
endif()
