cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

# The public headers must do with C++17, and with none of the library's own dependencies.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(plimsoll 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(consumer PRIVATE plimsoll::plimsoll)
