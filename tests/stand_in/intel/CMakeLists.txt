# Defines the platforms intel_max, intel_max_tiles, intel_iris and intel_arc: Intel's real GPU driver, simulating a card.
set(PLIMSOLL_INTEL_SIMULATION "" CACHE PATH "Where scripts/install-intel-simulation unpacked Intel's GPU driver")
set(intel_libraries ${PLIMSOLL_INTEL_SIMULATION}/usr/lib/x86_64-linux-gnu)
if(NOT PLIMSOLL_HAS_SYCL)
  return()
elseif(NOT PLIMSOLL_INTEL_SIMULATION)
  message(NOTICE "Leaving out the tests on Intel's simulated GPUs: see scripts/install-intel-simulation")
  return()
elseif(NOT EXISTS ${intel_libraries}/libze_intel_gpu.so.1)
  message(FATAL_ERROR "${PLIMSOLL_INTEL_SIMULATION} lacks Intel's driver: run scripts/install-intel-simulation")
endif()

# These libraries need a newer C library than the system may have. Only simulate-intel may lead a program to it.
add_library(level_zero_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(level_zero_headers INTERFACE ${PLIMSOLL_INTEL_SIMULATION}/usr/include)
add_library(level_zero INTERFACE IMPORTED GLOBAL)
target_link_libraries(level_zero INTERFACE level_zero_headers -Wl,${intel_libraries}/libze_loader.so)
target_link_options(level_zero INTERFACE LINKER:--allow-shlib-undefined)

add_library(intel_simulation MODULE driver.cpp)
target_link_libraries(intel_simulation PRIVATE level_zero_headers ${CMAKE_DL_LIBS}
                      -Wl,--push-state,--no-as-needed,${intel_libraries}/libze_intel_gpu.so.1,--pop-state)
set_target_properties(intel_simulation PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(intel_simulation_controls INTERFACE)
target_include_directories(intel_simulation_controls INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(intel_simulation_controls INTERFACE ${CMAKE_DL_LIBS})
add_dependencies(intel_simulation_controls intel_simulation)

file(CONFIGURE OUTPUT vendors/intel.icd CONTENT "${intel_libraries}/intel-opencl/libigdrcl.so\n")
set(launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/simulate-intel)
set(plimsoll_simulate_intel ${launcher} CACHE INTERNAL "")
configure_file(simulate-intel.in ${launcher} @ONLY)

foreach(card max max-tiles iris arc)
  string(REPLACE - _ name intel_${card})
  plimsoll_platform(${name} LABELS intel_simulation LAUNCHER ${launcher} ${card})
endforeach()
