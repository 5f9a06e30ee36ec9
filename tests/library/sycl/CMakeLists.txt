if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()

add_dependencies(plimsoll_tests plimsoll_sycl)
plimsoll_test_with(sycl sycl COMMAND plimsoll_tests --gtest_filter=*/sycl*)

plimsoll_sycl_program(sycl_kernels kernels.cpp OPTIONS -O0 LIBRARIES GTest::gtest)
plimsoll_test_with(sycl sycl_kernels COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sycl_kernels)

# The conformance tests take in the dense operations too.
if(NOT mkl_sparse_library OR NOT PLIMSOLL_HAS_MKL)
  message(STATUS "Left out, as they need oneMKL with its sparse library: the tests of math on SYCL")
  return()
endif()
add_dependencies(math_tests plimsoll_math_sycl)
plimsoll_test_with(sycl math_sycl COMMAND math_tests --gtest_brief=1 --gtest_filter=*sycl*)

add_executable(sycl_math_interop math_interop.cpp)
target_link_libraries(sycl_math_interop PRIVATE plimsoll ${mkl_sparse_library} onemkl GTest::gtest_main)
add_dependencies(sycl_math_interop plimsoll_math_sycl)
plimsoll_test_with(sycl sycl_math_interop COMMAND sycl_math_interop)
