# Installs the build, moves the prefix, and builds and runs a program against it.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(scratch ${BUILD}/install_test)
file(REMOVE_RECURSE ${scratch})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/first)
file(RENAME ${scratch}/first ${scratch}/prefix)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${scratch}/build -G ${GENERATOR}
    -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${scratch}/prefix)
run(${CMAKE_COMMAND} --build ${scratch}/build)
run(${scratch}/build/consumer)
run(${scratch}/prefix/bin/plimsoll devices)

run(${READELF} --wide --dynamic --dyn-syms --demangle ${BUILD}/lib/libplimsoll.so)
if(output MATCHES "NEEDED[^\n]*(cuda|nvidia|sycl)")
  message(FATAL_ERROR "libplimsoll.so links to a vendor's library")
endif()
# These are what the public templates are made of.
set(parts "Raw(Buffer|View)::|CommandGroup::|finish_host_copies|deallocate_(blocking|unused|elements)|allocate_(ready|elements)|wait_for_all_work")
string(REGEX REPLACE "plimsoll::detail::(${parts})" "" output "${output}")
if(output MATCHES "DEFAULT +[0-9]+ plimsoll::detail::[^\n]*")
  message(FATAL_ERROR "libplimsoll.so exports an internal symbol: ${CMAKE_MATCH_0}")
endif()
