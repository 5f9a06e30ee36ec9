# A project that fetches Plimsoll, and checks that nothing of its own has changed.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
enable_testing()
set(CMAKE_CXX_STANDARD 17)

function(describe_settings variable)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  set(settings "${options} ${definitions}")
  foreach(name BUILD_TYPE CXX_FLAGS CXX_STANDARD CXX_VISIBILITY_PRESET POSITION_INDEPENDENT_CODE
               RUNTIME_OUTPUT_DIRECTORY MODULE_PATH)
    string(APPEND settings " ${name}=${CMAKE_${name}}")
  endforeach()
  set(${variable} "${settings}" PARENT_SCOPE)
endfunction()

describe_settings(before)
include(FetchContent)
# These folders lie as they do for pip, so that one compiler cache serves both.
FetchContent_Declare(plimsoll GIT_REPOSITORY ${REPOSITORY} GIT_TAG main
                     SOURCE_DIR ${PROJECT_BINARY_DIR}/plimsoll BINARY_DIR ${PROJECT_BINARY_DIR}/plimsoll/build
                     PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build)
FetchContent_MakeAvailable(plimsoll)
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "Plimsoll changed\n ${before}\nto\n ${after}")
endif()

add_executable(consumer ../consumer/main.cpp)
target_link_libraries(consumer PRIVATE plimsoll::plimsoll)
if(TARGET plimsoll::command)
  file(GENERATE OUTPUT command.txt CONTENT $<TARGET_FILE:plimsoll::command>)
endif()
