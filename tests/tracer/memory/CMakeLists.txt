# One suite of the budget policy, for all four APIs.
add_executable(run_policy_tests policy_test.cpp total_budget_test.cpp)
target_link_libraries(run_policy_tests PRIVATE observation test_main)

function(plimsoll_test_policy name platform program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "CASES;ENVIRONMENT")
  if(platform MATCHES "cuda_gpu|sycl_nvidia")
    list(APPEND arg_ENVIRONMENT PLIMSOLL_TEST_HAS_CONTEXTS=1)
  endif()
  plimsoll_test(run_policy_${name} ON ${platform} CASES ${arg_CASES} COMMAND run_policy_tests
                ENVIRONMENT PLIMSOLL_TEST_PROGRAM=${program} ${arg_ENVIRONMENT})
endfunction()

# It links to the stand-in by name alone, and so runs on whichever libcuda the loader finds.
add_executable(run_policy_cuda cuda_program.cpp)
target_link_libraries(run_policy_cuda PRIVATE cuda_stand_in simulated_gpu ${CMAKE_DL_LIBS})
set_target_properties(run_policy_cuda PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(run_policy_tests run_policy_cuda plimsoll)
foreach(platform cuda_stand_in cuda_gpu)
  # The first has the driver allocate all that fits, even under --overflow.
  plimsoll_test_policy(${platform} ${platform} $<TARGET_FILE:run_policy_cuda>
                       ENVIRONMENT "PLIMSOLL_TEST_OPTIONS=--heap --legacy-ipc")
  plimsoll_test_policy(${platform}_heap ${platform} $<TARGET_FILE:run_policy_cuda>
                       ENVIRONMENT PLIMSOLL_TEST_OPTIONS=--heap)
endforeach()

if(TARGET hip_stand_in)
  add_executable(run_policy_hip hip_program.cpp)
  target_include_directories(run_policy_hip PRIVATE ../.. ../../../src ../../../include)
  target_link_libraries(run_policy_hip PRIVATE hip_stand_in hip_headers)
  target_compile_definitions(run_policy_hip PRIVATE __HIP_DISABLE_CPP_FUNCTIONS__)
  add_dependencies(run_policy_tests run_policy_hip)
  plimsoll_test_policy(hip_stand_in cuda_stand_in $<TARGET_FILE:run_policy_hip> CASES -overflow)
endif()

if(TARGET run_opencl_program)
  add_dependencies(run_policy_tests run_opencl_program)
  foreach(runtime pocl intel rusticl cuda_loader)
    plimsoll_test_policy(opencl_${runtime} ${runtime} $<TARGET_FILE:run_opencl_program>)
  endforeach()
  if(PLIMSOLL_HAS_SYCL)
    foreach(suffix "" ${other_sycl_suffixes})
      plimsoll_test_policy(sycl${suffix} sycl ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program${suffix})
    endforeach()
    plimsoll_test_policy(sycl_nvidia sycl_nvidia ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run_sycl_program)
  endif()
endif()
