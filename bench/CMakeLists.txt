set(PLIMSOLL_TORCH_DIRECTORY "" CACHE PATH "The folder of an installed torch package, to measure its allocator")
set(PLIMSOLL_RMM_DIRECTORY "" CACHE PATH "A folder with the packages librmm and rapids_logger, to measure RMM")

function(plimsoll_benchmark name)
  add_executable(bench_${name} ${name}.cpp)
  # The shared library comes first: it is what is measured. The archive adds only the trace reader.
  target_link_libraries(bench_${name} PRIVATE plimsoll plimsoll_internal nlohmann_json::nlohmann_json ${ARGN})
endfunction()

find_package(nlohmann_json REQUIRED)
plimsoll_benchmark(plain_fit)
plimsoll_benchmark(heap_scaling)

find_package(Eigen3 3.4 CONFIG QUIET)
find_package(OpenMP QUIET COMPONENTS CXX)
if(Eigen3_FOUND AND OpenMP_CXX_FOUND)
  plimsoll_benchmark(math_host Eigen3::Eigen)
  if(NOT PLIMSOLL_UNITE_FOLDERS) # The linter cannot read g++'s omp.h.
    target_link_libraries(bench_math_host PRIVATE OpenMP::OpenMP_CXX)
  endif()
else()
  message(STATUS "Left out, as it needs Eigen and OpenMP: the benchmark of math on the host")
endif()

if(PLIMSOLL_HAS_SYCL)
  plimsoll_sycl_program(bench_sycl_backlog sycl_backlog.cpp OPTIONS -O2)
  plimsoll_sycl_program(bench_sycl_buffers sycl_buffers.cpp OPTIONS -O2)
  # conda-forge has UMF in the compiler's prefix, and Intel's installer beside it.
  set(umf_prefixes ${sycl_root} ${sycl_root}/../../umf/latest)
  find_library(umf_library umf HINTS ${umf_prefixes} PATH_SUFFIXES lib NO_CACHE)
  find_path(umf_headers umf/pools/pool_disjoint.h HINTS ${umf_prefixes} PATH_SUFFIXES include NO_CACHE)
  if(umf_library AND umf_headers)
    plimsoll_benchmark(sycl_traces sycl_runtime ${umf_library})
    target_include_directories(bench_sycl_traces SYSTEM PRIVATE ${umf_headers})
    add_dependencies(bench_sycl_traces plimsoll_sycl)
  else()
    message(STATUS "Left out, as it needs oneAPI UMF: the replay benchmark on SYCL")
  endif()
endif()

if(NOT PLIMSOLL_HAS_NVCC)
  return()
endif()
plimsoll_benchmark(heap_traces CUDA::cudart_static)
plimsoll_benchmark(peer_cuda_async CUDA::cudart_static)
add_library(bench_kernels STATIC stream_kernel.cu)
plimsoll_benchmark(transfers bench_kernels CUDA::cudart_static)
plimsoll_benchmark(buffers bench_kernels CUDA::cudart_static)

if(PLIMSOLL_TORCH_DIRECTORY)
  set(torch ${PLIMSOLL_TORCH_DIRECTORY})
  plimsoll_benchmark(peer_pytorch ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so CUDA::cudart)
  target_include_directories(bench_peer_pytorch SYSTEM PRIVATE ${torch}/include)
endif()

if(PLIMSOLL_RMM_DIRECTORY)
  set(rmm ${PLIMSOLL_RMM_DIRECTORY}/librmm)
  set(logger ${PLIMSOLL_RMM_DIRECTORY}/rapids_logger)
  plimsoll_benchmark(peer_rmm ${rmm}/lib64/librmm.so ${logger}/lib64/librapids_logger.so CUDA::cudart)
  target_include_directories(bench_peer_rmm SYSTEM BEFORE PRIVATE ${rmm}/include/rapids ${rmm}/include
                                                                 ${logger}/include)
  target_compile_definitions(bench_peer_rmm PRIVATE LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
                                                    RMM_LOG_ACTIVE_LEVEL=RAPIDS_LOGGER_LOG_LEVEL_OFF)
endif()
