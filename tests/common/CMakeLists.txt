add_library(simulated_gpu STATIC simulated_memory.cpp simulated_streams.cpp)
target_include_directories(simulated_gpu PUBLIC .. ../../src ../../include)
plimsoll_unite(simulated_gpu)

add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC GTest::gmock)

add_library(test_process STATIC process.cpp)
target_link_libraries(test_process PRIVATE ZLIB::ZLIB)

foreach(target test_main test_process)
  target_include_directories(${target} PUBLIC ..)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
