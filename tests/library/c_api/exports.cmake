# The library exports the functions that the C headers declare, C++ symbols of its own, and nothing else.

cmake_minimum_required(VERSION 3.25)

# The tracer finds these by name, and they refuse that of another release.
set(declared plimsoll_linked_blocks plimsoll_run_heap)
file(GLOB headers ${HEADERS}/*.h)
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "\nPLIMSOLL_API [^(]*" functions "${text}")
  list(TRANSFORM functions REPLACE ".*[ \n*]" "")
  list(APPEND declared ${functions})
endforeach()

execute_process(COMMAND ${NM} --dynamic --defined-only --format=posix ${LIBRARY} OUTPUT_VARIABLE table
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE " [^\n]*\n" ";" exported "${table}")
list(FILTER exported EXCLUDE REGEX "^$|^_Z.*8plimsoll")

set(missing ${declared})
list(REMOVE_ITEM missing ${exported})
list(REMOVE_ITEM exported ${declared})
if(missing OR exported)
  message(FATAL_ERROR "Declared and not exported: ${missing}\nExported and not declared: ${exported}")
endif()
