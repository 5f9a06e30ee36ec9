# The main suite starts these two programs.
add_executable(test_program device/test_program.cpp)
target_link_libraries(test_program PRIVATE plimsoll simulated_gpu ${CMAKE_DL_LIBS})
add_executable(lifetime_program device/lifetime_program.cpp)
target_link_libraries(lifetime_program PRIVATE plimsoll Threads::Threads)

# The cases for CUDA and HIP run twice: on the stand-in, and on a GPU if there is one.
plimsoll_test(cuda_stand_in ON cuda_stand_in SLOW CASES cuda COMMAND plimsoll_tests)
plimsoll_test(cuda_hardware ON cuda_gpu CASES cuda -stand_in COMMAND plimsoll_tests
              ENVIRONMENT OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/vendors/none/)
plimsoll_test(hip_stand_in ON hip_stand_in CASES hip COMMAND plimsoll_tests)
plimsoll_test(recent_hip_stand_in ON recent_hip_stand_in CASES hip recent_hip COMMAND plimsoll_tests)
plimsoll_test(hip_hardware ON hip_gpu CASES hip -stand_in COMMAND plimsoll_tests)
if(TARGET hip_stand_in)
  add_dependencies(plimsoll_tests hip_stand_in recent_hip_stand_in)
endif()

add_subdirectory(driver/intel)
add_subdirectory(driver/opencl)
add_subdirectory(driver/sycl)
add_subdirectory(math)
add_subdirectory(c_api)
