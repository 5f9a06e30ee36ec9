if(NOT PLIMSOLL_HAS_SYCL)
  return()
endif()

target_sources(plimsoll_tests PRIVATE driver_test.cpp)
add_dependencies(plimsoll_tests plimsoll_sycl)
plimsoll_test(sycl ON sycl CASES sycl COMMAND plimsoll_tests)

plimsoll_sycl_program(sycl_kernels kernels.cpp OPTIONS -O0 LIBRARIES GTest::gtest)
plimsoll_test(sycl_kernels ON sycl COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sycl_kernels)

plimsoll_test(sycl_nvidia ON sycl_nvidia CASES sycl COMMAND plimsoll_tests)
plimsoll_test(sycl_nvidia_kernels ON sycl_nvidia COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sycl_kernels)
