if(NOT PLIMSOLL_HAS_MKL OR NOT mkl_sparse_library)
  return()
endif()

add_executable(intel_tests card_test.cpp onemkl_test.cpp)
target_link_libraries(intel_tests PRIVATE plimsoll ${mkl_sparse_library} onemkl test_main ${CMAKE_DL_LIBS})
plimsoll_unite(intel_tests)
plimsoll_test(onemkl_memory ON sycl CASES onemkl -on_card COMMAND intel_tests
              ENVIRONMENT ${plimsoll_keep_sycl_kernels})

if(NOT TARGET intel_simulation)
  return()
endif()
add_dependencies(intel_tests intel_simulation)
# The runtime's own pool of USM would hide requests from the driver.
set(no_pool UR_L0_DISABLE_USM_ALLOCATOR=1)
# oneMKL makes its pool once in a process, and both halves want to see that.
foreach(card max iris arc)
  plimsoll_test(intel_${card} ON intel_${card} CASES card COMMAND intel_tests ENVIRONMENT ${no_pool})
  plimsoll_test(onemkl_memory_${card} ON intel_${card} CASES onemkl -on_cpu COMMAND intel_tests
                ENVIRONMENT ${no_pool})
endforeach()
plimsoll_test(intel_tiles ON intel_max_tiles CASES tiles COMMAND intel_tests)
plimsoll_test(intel_tiles_composite ON intel_max_tiles CASES tiles COMMAND intel_tests
              ENVIRONMENT ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE)

set(run plimsoll_cli run --budget 16MiB --output intel.trace)
set(scene $<TARGET_FILE:intel_tests>)
add_dependencies(intel_tests plimsoll_cli)
foreach(card iris arc)
  plimsoll_test(intel_budget_${card} CASES under_budget COMMAND ${run}.${card} -- ${plimsoll_simulate_intel} ${card} ${scene})
endforeach()
plimsoll_test(intel_overflow CASES under_budget COMMAND ${run} --overflow host -- ${plimsoll_simulate_intel} iris ${scene}
              ENVIRONMENT PLIMSOLL_TEST_OVERFLOWS=1)
set_property(TEST intel_budget_iris intel_budget_arc intel_overflow APPEND PROPERTY LABELS intel_simulation)
