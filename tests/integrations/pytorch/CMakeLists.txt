# PyTorch's own c10 libraries drive the allocator here, on the stand-in for the driver.

set(PLIMSOLL_TORCH_DIRECTORY "" CACHE PATH "The folder of an installed torch package, to test and measure with")
if(PLIMSOLL_TORCH_DIRECTORY)
  find_package(CUDAToolkit QUIET)
endif()
if(NOT PLIMSOLL_TORCH_DIRECTORY OR NOT TARGET CUDA::cudart)
  message(STATUS "Left out, as they need PLIMSOLL_TORCH_DIRECTORY and the CUDA toolkit: the tests through c10")
  return()
endif()

set(torch ${PLIMSOLL_TORCH_DIRECTORY})
set(allocator ${PROJECT_SOURCE_DIR}/integrations/pytorch)
file(GLOB allocator_sources CONFIGURE_DEPENDS ${allocator}/*.cpp)
# It comes before libc10_cuda in the order of loading, so its functions of the runtime serve that too.
add_library(c10_calls SHARED ${allocator_sources} c10_calls.cpp runtime_stand_in.cpp)
target_include_directories(c10_calls PUBLIC ${allocator})
target_include_directories(c10_calls SYSTEM PUBLIC ${torch}/include)
target_link_libraries(c10_calls PUBLIC plimsoll ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so CUDA::cudart
                                       cuda_stand_in)
add_executable(pytorch_tests blocks_test.cpp pools_test.cpp)
target_link_libraries(pytorch_tests PRIVATE c10_calls simulated_gpu test_main)
plimsoll_unite(c10_calls)
plimsoll_unite(pytorch_tests)
plimsoll_test(pytorch_stand_in ON cuda_stand_in COMMAND pytorch_tests)
