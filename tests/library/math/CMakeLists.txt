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
target_link_libraries(math_tests PRIVATE math_harness GTest::gmock_main)
target_compile_options(math_tests PRIVATE ${quickly_compiled})
target_compile_definitions(math_tests PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
foreach(target math_harness math_tests)
  target_compile_options(${target} PRIVATE -Wno-sign-conversion) # Sizes and indices are signed, as in the API.
  plimsoll_unite(${target})
endforeach()

plimsoll_suite(math_host ON math_tests --gtest_brief=1 --gtest_filter=-*/cuda:*/sycl)
plimsoll_hide_opencl(math_host)
# Work is then split in the same uneven way on every machine.
set_property(TEST math_host APPEND PROPERTY ENVIRONMENT PLIMSOLL_THREADS=5)
if(PLIMSOLL_SANITIZE)
  set_property(TEST math_host APPEND PROPERTY ENVIRONMENT PLIMSOLL_TEST_SEEDS=3)
endif()

include(CheckIncludeFiles)
check_include_files("cblas.h;lapacke.h;fftw3.h" PLIMSOLL_HAS_HOST_MATH_HEADERS)
if(PLIMSOLL_HAS_HOST_MATH_HEADERS)
  add_library(host_math_abi_test OBJECT ../../toolkit/host_math_abi_test.cpp)
  target_include_directories(host_math_abi_test PRIVATE ../../../src ../../../include)
else()
  message(STATUS "Left out, as it needs their headers: the check of the declarations of CBLAS, LAPACKE and FFTW")
endif()

# The stand-in for the driver cannot run NVIDIA's libraries.
if(PLIMSOLL_HAS_NVCC)
  plimsoll_test_on(cuda math_cuda_hardware $<TARGET_FILE:math_tests> --gtest_filter=*/cuda)

  add_executable(math_cuda_tests ../../toolkit/math_cuda_test.cpp)
  target_link_libraries(math_cuda_tests PRIVATE math_harness GTest::gmock_main CUDA::cublas CUDA::cufft
                                                CUDA::cudart_static)
  target_compile_options(math_cuda_tests PRIVATE -Wno-sign-conversion)
  plimsoll_test_on(cuda math_cuda_alone $<TARGET_FILE:math_cuda_tests>)
  set_tests_properties(math_cuda_hardware math_cuda_alone PROPERTIES RUN_SERIAL ON) # They fill the card.
endif()
