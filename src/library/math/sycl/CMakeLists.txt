# This folder is added once for each ABI of libsycl: see plimsoll_add_sycl_folders.
if(NOT EXISTS ${sycl_root}/bin/icpx)
  message(STATUS "Left out, as ${sycl_root} has a runtime but no compiler: math on libsycl.so.${sycl_abi}")
  return()
endif()
set(module plimsoll_math_sycl${sycl_suffix})

file(GLOB math_sources CONFIGURE_DEPENDS *.cpp)
if(NOT PLIMSOLL_HAS_MKL)
  list(FILTER math_sources EXCLUDE REGEX "/mkl_[^/]*$")
endif()
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cpp)
list(REMOVE_ITEM math_sources ${kernels})
# Modules export nothing to each other, so this one has its own copy of the driver's implementations with the runtime.
set(copied sycl_opencl.cpp sycl_queue.cpp sycl_runtime.cpp)
list(TRANSFORM copied PREPEND ${PROJECT_SOURCE_DIR}/src/library/driver/sycl/module/)

plimsoll_sycl_nvidia_options(nvidia_options)
if(nvidia_options)
  # No launch has an offset, so a second copy of each kernel that takes one would only double the compile time.
  list(APPEND nvidia_options -mllvm -enable-global-offset=false)
else()
  message(STATUS "Left out, as they need a CUDA toolkit and a DPC++ with NVIDIA's target (see "
                 "PLIMSOLL_SYCL_NVIDIA_TARGET): the SYCL kernels for NVIDIA's GPUs")
endif()

# The second step wraps the device code in an ordinary object, so that the ordinary linker can do the rest. Each
# kernel is an image of its own: a device then compiles only those that run, and needs doubles only for theirs.
set(icpx ${sycl_root}/bin/icpx -fsycl -fsycl-device-code-split=per_kernel -O2 -fp-model=precise -fPIC -no-intel-lib
         ${nvidia_options})
add_custom_command(OUTPUT kernels.o kernel_images.o
  COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${icpx} -std=c++20 ${warnings}
          -Xarch_host -O1 -fvisibility=hidden -fno-sycl-instrument-device-code
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -MD -MF kernels.d -c ${kernels}
          -o ${CMAKE_CURRENT_BINARY_DIR}/kernels.o
  COMMAND ${icpx} -fsycl-link -fno-sycl-instrument-device-code kernels.o -o kernel_images.o
  DEPENDS ${kernels} DEPFILE kernels.d VERBATIM)

add_library(${module} MODULE ${math_sources} ${copied} kernels.o kernel_images.o)
# Never built. It lets the linter take the kernels and the rest as one file.
add_library(${module}_host OBJECT EXCLUDE_FROM_ALL ${math_sources} ${kernels})
foreach(target ${module} ${module}_host)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE sycl_runtime${sycl_suffix} ${plimsoll_fmt} plimsoll_os)
  target_compile_definitions(${target} PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
  if(PLIMSOLL_HAS_MKL)
    target_link_libraries(${target} PRIVATE onemkl${sycl_suffix})
    target_compile_definitions(${target} PRIVATE PLIMSOLL_HAS_MKL)
  endif()
  plimsoll_unite(${target})
endforeach()
set_source_files_properties(${copied} PROPERTIES UNITY_GROUP UnifiedSource_sycl)

target_compile_options(${module} PRIVATE -O1) # It only fills in arguments.
target_link_options(${module} PRIVATE LINKER:-z,defs)
set_target_properties(${module} PROPERTIES OUTPUT_NAME plimsoll_math_sycl${sycl_abi}
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plimsoll
                                           INSTALL_RPATH "${sycl_library_folders}" EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(${module} plimsoll_sycl${sycl_suffix})
install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/plimsoll)
