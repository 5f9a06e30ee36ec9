# The stand-in for HIP needs AMD's headers.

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

file(GLOB hip_sources CONFIGURE_DEPENDS *.cpp)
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
  plimsoll_stand_in_platform(${name} ${PROJECT_BINARY_DIR}/${name})
endforeach()
