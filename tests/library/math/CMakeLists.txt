# The reference arithmetic is the only part that is worth optimising.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(math_harness STATIC ${harness_sources})
target_include_directories(math_harness PUBLIC ../..)
target_link_libraries(math_harness PUBLIC plimsoll_internal)
target_compile_options(math_harness PRIVATE -O1)
if(NOT PLIMSOLL_SANITIZE)
  target_compile_options(math_harness PRIVATE -O2)
endif()

file(GLOB math_test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(math_tests ${math_test_sources})
target_link_libraries(math_tests PRIVATE math_harness test_main test_process)
target_compile_options(math_tests PRIVATE ${quickly_compiled})
target_compile_definitions(math_tests PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
foreach(target math_harness math_tests)
  target_compile_options(${target} PRIVATE -Wno-sign-conversion) # Sizes and indices are signed, as in the API.
  plimsoll_unite(${target})
endforeach()

# With five threads, work is split in the same uneven way on every machine.
plimsoll_test(math_host ON host SLOW CASES -cuda -sycl COMMAND math_tests ENVIRONMENT PLIMSOLL_THREADS=5 ${few_seeds})

if(PLIMSOLL_SANITIZE)
  return()
endif()

include(CheckIncludeFiles)
check_include_files("cblas.h;lapacke.h;fftw3.h" PLIMSOLL_HAS_HOST_MATH_HEADERS)
if(PLIMSOLL_HAS_HOST_MATH_HEADERS)
  add_library(host_math_abi_test OBJECT host/abi_test.cpp)
  target_include_directories(host_math_abi_test PRIVATE ../../../src ../../../include)
else()
  message(STATUS "Left out, as it needs their headers: the check of the declarations of CBLAS, LAPACKE and FFTW")
endif()

# The stand-in for the driver cannot run NVIDIA's libraries.
if(PLIMSOLL_HAS_NVCC)
  add_executable(math_cuda_tests cuda/libraries_test.cpp)
  target_link_libraries(math_cuda_tests PRIVATE math_harness test_main CUDA::cublas CUDA::cufft CUDA::cudart_static)
  target_compile_options(math_cuda_tests PRIVATE -Wno-sign-conversion)
  plimsoll_test(math_cuda_hardware ON cuda_gpu CASES cuda COMMAND math_tests)
  plimsoll_test(math_cuda_alone ON cuda_gpu COMMAND math_cuda_tests)
  set_tests_properties(math_cuda_hardware math_cuda_alone PROPERTIES RUN_SERIAL ON) # They fill the card.
endif()

if(TARGET plimsoll_math_sycl)
  # The other cases have dense operations in them, which need oneMKL.
  plimsoll_test(math_sycl_nvidia ON sycl_nvidia CASES sycl own_kernels COMMAND math_tests)
  add_dependencies(math_tests plimsoll_math_sycl)
endif()

if(PLIMSOLL_HAS_MKL AND mkl_sparse_library)
  add_executable(sycl_math_interop sycl/interop_test.cpp)
  target_link_libraries(sycl_math_interop PRIVATE plimsoll ${mkl_sparse_library} onemkl test_main)
  plimsoll_test(math_sycl ON sycl SLOW CASES sycl COMMAND math_tests ENVIRONMENT ${plimsoll_keep_sycl_kernels})
  plimsoll_test(sycl_math_interop ON sycl COMMAND sycl_math_interop ENVIRONMENT ${plimsoll_keep_sycl_kernels})
elseif(PLIMSOLL_HAS_SYCL)
  message(STATUS "Left out, as they need oneMKL with its sparse library: the tests of math on SYCL")
endif()
