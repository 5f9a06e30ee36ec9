find_package(GTest CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
configure_file(.clang-tidy .clang-tidy COPYONLY)

add_library(simulated_gpu STATIC common/simulated_memory.cpp common/simulated_streams.cpp)
target_include_directories(simulated_gpu PUBLIC . ../src ../include)

# In a folder of its own, so that only the tests that ask for it find it.
set(stand_in_directory ${PROJECT_BINARY_DIR}/stand_in)
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/cuda/*.cpp)
add_library(stand_in_core OBJECT ${stand_in_sources})
target_link_libraries(stand_in_core PUBLIC simulated_gpu)
# ThreadSanitizer takes the loader's freeing of a finished thread's dynamic storage for a race.
target_compile_options(stand_in_core PRIVATE -ftls-model=initial-exec)
add_library(cuda_stand_in SHARED)
target_link_libraries(cuda_stand_in PRIVATE stand_in_core)
target_link_options(cuda_stand_in PRIVATE LINKER:-Bsymbolic-functions) # Like the driver, it ignores interposers.
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY ${stand_in_directory})

function(plimsoll_use_stand_in)
  set_property(TEST ${ARGN} PROPERTY ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${stand_in_directory})
endfunction()

# All that follows takes longer to optimise than to run, unless it says otherwise.
add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-O0>)

add_executable(test_program library/device/test_program.cpp)
target_link_libraries(test_program PRIVATE plimsoll simulated_gpu ${CMAKE_DL_LIBS})
add_executable(lifetime_program library/device/lifetime_program.cpp)
target_link_libraries(lifetime_program PRIVATE plimsoll Threads::Threads)

file(GLOB test_sources CONFIGURE_DEPENDS support/*/*_test.cpp library/*/*_test.cpp command/*/*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/(opencl|sycl|report|math)/[^/]*$")
add_executable(plimsoll_tests ${test_sources} common/manual_driver.cpp common/process.cpp common/rig.cpp)
target_link_libraries(plimsoll_tests PRIVATE plimsoll_internal simulated_gpu GTest::gmock_main
                                             nlohmann_json::nlohmann_json)
# Compiling the large suites takes longer than running them. The code under test keeps all its sanitizers.
set(quickly_compiled -fno-sanitize=undefined)
target_compile_options(plimsoll_tests PRIVATE ${quickly_compiled})
target_compile_definitions(plimsoll_tests PRIVATE
  COMMAND_PATH="$<TARGET_FILE:plimsoll_cli>" TEST_PROGRAM_PATH="$<TARGET_FILE:test_program>"
  STAND_IN_DIRECTORY="${stand_in_directory}" SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
foreach(target simulated_gpu stand_in_core plimsoll_tests)
  plimsoll_unite(${target})
endforeach()
add_dependencies(plimsoll_tests plimsoll_cli test_program lifetime_program cuda_stand_in)

# These have one thread at work, or repeat another rig's threads, and would take ThreadSanitizer minutes.
set(unthreaded "")
if(PLIMSOLL_SANITIZE MATCHES thread)
  set(unthreaded :*Promises.*:*Faults.*:*RecordedWorkloads.*:BinaryTrace.*:RunTrace.*:Packing.*:*TenThousand*:*Sweeps.*)
  string(APPEND unthreaded :*DeepQueues.*:*FaultyBufferModel.*)
  foreach(rig manual* cuda_plain hip*)
    string(APPEND unthreaded :*Copies.*/${rig}:*Buffer*/${rig}:*Spills.*/${rig})
  endforeach()
endif()

# Tests whose name has "cuda" run twice: on the stand-in, where none may be skipped, and on the real driver.
plimsoll_suite(core ON plimsoll_tests --gtest_brief=1 --gtest_filter=-*cuda*:*/hip*:*/opencl*:*/sycl*${unthreaded})
plimsoll_suite(cuda_stand_in ON plimsoll_tests --gtest_brief=1 --gtest_filter=*cuda*-${unthreaded})
plimsoll_suite(cuda_hardware OFF plimsoll_tests --gtest_filter=*cuda*-*stand_in*)
set_property(TEST core cuda_stand_in APPEND PROPERTY FAIL_REGULAR_EXPRESSION "needs the stand-in")
plimsoll_use_stand_in(cuda_stand_in)

if(PLIMSOLL_SANITIZE)
  set_property(TEST core APPEND PROPERTY ENVIRONMENT PLIMSOLL_TEST_SEEDS=3)
endif()

include(stand_in/hip/hip.cmake)

add_subdirectory(library/c_api)
add_subdirectory(tracer)
add_subdirectory(command/render)
add_subdirectory(library/opencl)
add_subdirectory(integrations)
add_subdirectory(library/math)
add_subdirectory(command/report)
add_subdirectory(library/sycl)
add_subdirectory(integrations/pytorch)
plimsoll_hide_opencl(core cuda_stand_in cuda_hardware)

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/project/layers.cmake)
add_test(NAME verdicts COMMAND ${CMAKE_COMMAND} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/verdicts
                               -DGENERATOR=${CMAKE_GENERATOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/project/verdicts.cmake)
if(NOT PLIMSOLL_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
                                -DCOMPILER=${CMAKE_CXX_COMPILER} -DREADELF=${CMAKE_READELF}
                                -P ${CMAKE_CURRENT_SOURCE_DIR}/project/install.cmake)
  # The install test builds it for real. This puts it in the compilation database, for the linter.
  add_executable(consumer EXCLUDE_FROM_ALL project/consumer/main.cpp)
  target_link_libraries(consumer PRIVATE plimsoll)
endif()

if(NOT PLIMSOLL_HAS_NVCC)
  return()
endif()

add_library(cuda_abi_test OBJECT toolkit/cuda_abi_test.cpp)
target_include_directories(cuda_abi_test PRIVATE ../src)
target_link_libraries(cuda_abi_test PRIVATE CUDA::toolkit)

function(plimsoll_cccl_test name cccl_directory)
  add_executable(${name} toolkit/cccl_test.cpp)
  target_include_directories(${name} SYSTEM BEFORE PRIVATE ${cccl_directory})
  target_link_libraries(${name} PRIVATE plimsoll CUDA::cudart_static GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
  add_test(NAME ${name} COMMAND ${name})
  plimsoll_use_stand_in(${name})
endfunction()

set(PLIMSOLL_NEWER_CCCL "" CACHE PATH "The include folder of CCCL 3.1 or later, to test beside the toolkit's")
find_path(toolkit_cccl cuda/memory_resource PATHS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl NO_DEFAULT_PATH)
if(toolkit_cccl)
  plimsoll_cccl_test(cccl_toolkit ${toolkit_cccl})
endif()
if(PLIMSOLL_NEWER_CCCL)
  plimsoll_cccl_test(cccl_newer ${PLIMSOLL_NEWER_CCCL} CUDA_API_PER_THREAD_DEFAULT_STREAM)
endif()
