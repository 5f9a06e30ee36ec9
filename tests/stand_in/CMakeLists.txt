# Each stand-in lies in a folder of its own, so that only the tests that ask for it find it.
function(plimsoll_stand_in_platform name folder)
  plimsoll_platform(${name} LABELS stand_in ENVIRONMENT LD_LIBRARY_PATH=path_list_prepend:${folder} ${plimsoll_hide_opencl})
endfunction()

set(stand_in_directory ${PROJECT_BINARY_DIR}/stand_in)
set(stand_in_directory ${stand_in_directory} PARENT_SCOPE)

file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp)
add_library(stand_in_core OBJECT ${sources})
target_link_libraries(stand_in_core PUBLIC simulated_gpu)
# ThreadSanitizer takes the loader's freeing of a finished thread's dynamic storage for a race.
target_compile_options(stand_in_core PRIVATE -ftls-model=initial-exec)
plimsoll_unite(stand_in_core)

add_library(cuda_stand_in SHARED)
target_link_libraries(cuda_stand_in PRIVATE stand_in_core)
target_link_options(cuda_stand_in PRIVATE LINKER:-Bsymbolic-functions) # Like the driver, it ignores interposers.
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY ${stand_in_directory})
plimsoll_stand_in_platform(cuda_stand_in ${stand_in_directory})

# The others take longer to optimise than to run.
add_compile_options(-O0)
add_subdirectory(hip)
add_subdirectory(intel)

foreach(name faulty_runtime quirks_layer)
  add_library(${name} MODULE EXCLUDE_FROM_ALL opencl/${name}.cpp)
  target_link_libraries(${name} PRIVATE OpenCL::Headers Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
