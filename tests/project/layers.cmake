# Checks each #include under src/ against a table of allowed edges, and that only support/os calls the operating
# system. src/README.md explains the order.

cmake_minimum_required(VERSION 3.25)

# A folder may include itself, the folders on its line, and whatever those may include.
set(table
  "support/base:"
  "support/os: support/base"
  "support/abi: support/os"
  "support/trace: support/os"
  "library/diagnostics: support/os"
  "library/driver: library/diagnostics support/abi support/trace"
  "library/planner: support/os"
  "library/budget: library/driver"
  "library/heap: library/budget"
  "library/residency: library/heap"
  "library/device: library/residency"
  "library/malloc: library/device"
  "library/transfer: library/device"
  "library/buffer: library/transfer"
  "library/api: library/buffer library/malloc library/planner"
  "library/onemkl: library/api"
  "library/math: library/onemkl"
  "library/job: library/math"
  "library/c_api: library/job"
  "tracer/stacks: support/trace"
  "tracer/record: tracer/stacks support/abi"
  "tracer/interpose: tracer/record"
  "tracer/memory: tracer/interpose"
  "tracer/work: tracer/memory"
  "tracer/hooks/cuda: tracer/work"
  "tracer/hooks/hip: tracer/work"
  "tracer/hooks/level_zero: tracer/work"
  "tracer/hooks/opencl: tracer/work"
  "tracer/hooks/sycl: tracer/hooks/opencl"
  "tracer/hooks/loader: tracer/hooks/sycl tracer/hooks/cuda tracer/hooks/level_zero"
  "command/symbols: support/trace"
  "command/replay: library/api"
  "command/plan: command/replay"
  "command/workspace: library/math"
  "command/report: command/replay command/symbols"
  "command/render: command/report"
  "command/run: support/trace"
  "command/cli: command/plan command/workspace command/render command/run")

file(GLOB_RECURSE sources ${SOURCE}/src/*.?pp ${SOURCE}/src/*.cu)
set(unplaced ${sources})
foreach(line IN LISTS table)
  string(REGEX MATCHALL "[a-z_/]+" uses "${line}")
  list(POP_FRONT uses folder)
  set(allowed_${folder} ${folder})
  foreach(used IN LISTS uses)
    if(NOT DEFINED allowed_${used})
      message(FATAL_ERROR "${folder} uses ${used}, which must come before it in the table")
    endif()
    list(APPEND allowed_${folder} ${allowed_${used}})
  endforeach()
  list(REMOVE_DUPLICATES allowed_${folder})
  list(JOIN allowed_${folder} "|" allowed)

  file(GLOB_RECURSE files ${SOURCE}/src/${folder}/*.?pp ${SOURCE}/src/${folder}/*.cu)
  list(REMOVE_ITEM unplaced ${files})
  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"")
    list(FILTER includes EXCLUDE REGEX "\"(${allowed})/")
    foreach(include IN LISTS includes)
      message(SEND_ERROR "${file} is not allowed to ${include}")
    endforeach()
  endforeach()
endforeach()
if(unplaced)
  message(SEND_ERROR "These files are in no folder of the table: ${unplaced}")
endif()

# Any header that is not listed here counts as the system's. <csignal> is the system's too, as it declares sigaction.
set(portable_headers
  "[a-z_]+"                                                       # The C++ library
  "cxxabi\\.h" "unwind\\.h" "emmintrin\\.h"                         # The compiler
  "(plimsoll|fmt|boost|CLI|nlohmann)/.*" "zlib\\.h" "backtrace\\.h" # Libraries
  "(CL|sycl|oneapi)/.*" "ur_api\\.h" "cu(da|blas|fft|solver|sparse).*" "driver_types\\.h") # Vendors
list(JOIN portable_headers "|" portable_headers)

# The headers of support/os are not among these files, so that no system header reaches others through them.
set(system_callers
  "support/os/.*\\.cpp"
  # These two replace the dynamic loader's dlsym and dlclose, which care who calls them.
  "tracer/hooks/loader/dlsym\\.cpp" "tracer/interpose/hook\\.cpp"
  # It gives libbacktrace a replacement for dl_iterate_phdr.
  "command/symbols/symbols\\.cpp")
list(JOIN system_callers "|" system_callers)

list(FILTER sources EXCLUDE REGEX "/src/(${system_callers})$")
foreach(file IN LISTS sources)
  file(STRINGS ${file} lines REGEX "^# *include <|\"/proc/")
  foreach(line IN LISTS lines)
    if(NOT line MATCHES "<(${portable_headers})>" OR line MATCHES "<csignal>")
      message(SEND_ERROR "${file} uses the operating system, which only support/os may: ${line}")
    endif()
  endforeach()
endforeach()
