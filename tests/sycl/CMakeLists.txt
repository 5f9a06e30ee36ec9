if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()

add_dependencies(plimsoll_tests plimsoll_sycl)
add_test(NAME sycl COMMAND plimsoll_tests --gtest_filter=*/sycl*)

plimsoll_sycl_program(sycl_kernels kernels.cpp OPTIONS -O0 LIBRARIES GTest::gtest)
add_test(NAME sycl_kernels COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sycl_kernels)

plimsoll_use_sycl_runtime(sycl sycl_kernels)
set_tests_properties(sycl sycl_kernels PROPERTIES TIMEOUT 900)
