# PyTorch's own c10 libraries drive the allocator here, on the stand-in for the driver.

set(PLIMSOLL_TORCH_DIRECTORY "" CACHE PATH "The folder of an installed torch package, to test and measure with")
if(PLIMSOLL_TORCH_DIRECTORY AND NOT PLIMSOLL_SANITIZE)
  find_package(CUDAToolkit QUIET)
endif()
if(NOT PLIMSOLL_TORCH_DIRECTORY OR PLIMSOLL_SANITIZE OR NOT TARGET CUDA::cudart)
  message(STATUS "Left out, as they need PLIMSOLL_TORCH_DIRECTORY and the CUDA toolkit: the tests through c10")
  return()
endif()

set(torch ${PLIMSOLL_TORCH_DIRECTORY})
set(allocator ${PROJECT_SOURCE_DIR}/integrations/pytorch)
file(GLOB sources CONFIGURE_DEPENDS ${allocator}/*.cpp *.cpp)
add_executable(pytorch_tests ${sources})
target_include_directories(pytorch_tests PRIVATE ${allocator})
target_include_directories(pytorch_tests SYSTEM PRIVATE ${torch}/include)
target_link_libraries(pytorch_tests PRIVATE plimsoll simulated_gpu GTest::gmock_main ${torch}/lib/libc10_cuda.so
                                            ${torch}/lib/libc10.so CUDA::cudart cuda_stand_in)
# The program's own definitions of the runtime's functions then serve libc10_cuda too.
set_target_properties(pytorch_tests PROPERTIES ENABLE_EXPORTS ON)
plimsoll_unite(pytorch_tests)
add_test(NAME pytorch_stand_in COMMAND pytorch_tests --gtest_brief=1)
plimsoll_use_stand_in(pytorch_stand_in)
