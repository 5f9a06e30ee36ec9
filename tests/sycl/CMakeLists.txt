if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()

add_dependencies(plimsoll_tests plimsoll_sycl)
add_test(NAME sycl COMMAND plimsoll_tests --gtest_filter=*/sycl*)

plimsoll_sycl_program(sycl_kernels kernels.cpp OPTIONS -O0 LIBRARIES GTest::gtest)
add_test(NAME sycl_kernels COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sycl_kernels)

plimsoll_use_sycl_runtime(sycl sycl_kernels)
set_tests_properties(sycl sycl_kernels PROPERTIES TIMEOUT 900)

# The conformance tests take in the dense operations too.
if(NOT mkl_sparse_library OR NOT PLIMSOLL_HAS_MKL)
  message(STATUS "Left out, as they need oneMKL with its sparse library: the tests of math on SYCL")
  return()
endif()
add_dependencies(math_tests plimsoll_math_sycl)
add_test(NAME math_sycl COMMAND math_tests --gtest_brief=1 --gtest_filter=*sycl*)

add_executable(sycl_math_interop math_interop.cpp)
target_link_libraries(sycl_math_interop PRIVATE plimsoll ${mkl_sparse_library} onemkl GTest::gtest_main)
target_compile_options(sycl_math_interop PRIVATE -O0)
add_dependencies(sycl_math_interop plimsoll_math_sycl)
add_test(NAME sycl_math_interop COMMAND sycl_math_interop)

plimsoll_use_sycl_runtime(math_sycl sycl_math_interop)
set_tests_properties(math_sycl sycl_math_interop PROPERTIES TIMEOUT 900)
