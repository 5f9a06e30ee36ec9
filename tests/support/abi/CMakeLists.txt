# These hold Plimsoll's own declarations of the vendors' interfaces against the vendors' headers.

if(PLIMSOLL_HAS_NVCC)
  add_library(cuda_abi_test OBJECT cuda_abi_test.cpp)
  target_include_directories(cuda_abi_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(cuda_abi_test PRIVATE CUDA::toolkit)
endif()

if(TARGET hip_stand_in)
  add_executable(hip_abi_test hip_abi_test.cpp)
  target_link_libraries(hip_abi_test PRIVATE plimsoll_internal hip_headers test_main ${CMAKE_DL_LIBS})
  # The second hides templates of the same names as the functions.
  target_compile_definitions(hip_abi_test PRIVATE HIP_LIBRARY_PATH="${PLIMSOLL_HIP_LIBRARY}"
                                                  __HIP_DISABLE_CPP_FUNCTIONS__)
  # They need two processes, as the first loads the real library under the stand-in's name.
  plimsoll_test(hip_library CASES -stand_in COMMAND hip_abi_test)
  plimsoll_test(hip_header ON hip_stand_in CASES stand_in COMMAND hip_abi_test)
endif()
