# The tests of the HIP driver. The stand-in and the check of the interface need AMD's headers.

plimsoll_suite(hip_hardware OFF plimsoll_tests --gtest_filter=*/hip*-*stand_in*)

find_path(PLIMSOLL_HIP_HEADERS hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
find_library(PLIMSOLL_HIP_LIBRARY amdhip64 HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES lib)
if(NOT PLIMSOLL_HIP_HEADERS OR NOT PLIMSOLL_HIP_LIBRARY)
  if(PLIMSOLL_RUNTIMES)
    message(FATAL_ERROR "HIP's headers or library are missing: run scripts/install-runtimes")
  endif()
  message(STATUS "Left out, as they need HIP's headers and library: the tests on the stand-in for HIP")
  return()
endif()

add_library(hip_headers INTERFACE)
target_include_directories(hip_headers SYSTEM INTERFACE ${PLIMSOLL_HIP_HEADERS})
target_compile_definitions(hip_headers INTERFACE __HIP_PLATFORM_AMD__)
file(STRINGS ${PLIMSOLL_HIP_HEADERS}/hip/hip_version.h hip_major REGEX "define HIP_VERSION_MAJOR ")
string(REGEX MATCH "[0-9]+" hip_major "${hip_major}")

set(hip_directory ${PROJECT_BINARY_DIR}/hip_stand_in)
file(GLOB hip_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_library(hip_stand_in_core OBJECT ${hip_sources})
target_link_libraries(hip_stand_in_core PRIVATE stand_in_core hip_headers)
plimsoll_unite(hip_stand_in_core)
# The second is the same library, and also exports what only recent releases have.
foreach(name hip_stand_in recent_hip_stand_in)
  add_library(${name} SHARED)
  target_link_libraries(${name} PRIVATE hip_stand_in_core stand_in_core)
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/${name}.map)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME amdhip64 SOVERSION ${hip_major}
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
  add_dependencies(plimsoll_tests ${name})
endforeach()

add_executable(hip_abi_test toolkit/hip_abi_test.cpp)
target_link_libraries(hip_abi_test PRIVATE plimsoll_internal hip_headers GTest::gtest_main ${CMAKE_DL_LIBS})
# The second hides templates of the same names as the functions.
target_compile_definitions(hip_abi_test PRIVATE HIP_LIBRARY_PATH="${PLIMSOLL_HIP_LIBRARY}" __HIP_DISABLE_CPP_FUNCTIONS__)

plimsoll_suite(hip_stand_in ON plimsoll_tests --gtest_brief=1 --gtest_filter=*/hip*-${unthreaded})
plimsoll_suite(recent_hip_stand_in ON plimsoll_tests --gtest_brief=1 --gtest_filter=*Amd*:*DeadStreamsHandle*/hip*)
set_property(TEST recent_hip_stand_in
             PROPERTY ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/recent_hip_stand_in)
# In two processes, as the first loads the real library under the stand-in's name.
plimsoll_suite(hip_library ON hip_abi_test --gtest_filter=HipLibrary.*)
plimsoll_suite(hip_header ON hip_abi_test --gtest_filter=HipHeader.*)
set_property(TEST hip_stand_in hip_header
             PROPERTY ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${hip_directory})
set_property(TEST hip_stand_in recent_hip_stand_in hip_header APPEND PROPERTY FAIL_REGULAR_EXPRESSION "needs the stand-in")
