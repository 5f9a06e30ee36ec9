# Checks each #include under src/ against a table of allowed edges. src/README.md explains the order.

cmake_minimum_required(VERSION 3.25)

# A folder may include itself, the folders on its line, and whatever those may include.
set(table
  "support/base:"
  "support/os: support/base"
  "support/abi: support/base"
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
  "library/math: library/api"
  "library/job: library/math"
  "library/c_api: library/job"
  "tracer/stacks: support/trace"
  "tracer/record: tracer/stacks"
  "tracer/interpose: tracer/record"
  "tracer/memory: tracer/interpose support/abi"
  "tracer/work: tracer/memory"
  "tracer/hooks/cuda: tracer/work"
  "tracer/hooks/hip: tracer/work"
  "tracer/hooks/opencl: tracer/work"
  "tracer/hooks/sycl: tracer/hooks/opencl"
  "tracer/hooks/loader: tracer/hooks/opencl"
  "command/symbols: support/trace"
  "command/replay: library/api"
  "command/plan: command/replay"
  "command/workspace: library/math"
  "command/report: command/replay command/symbols"
  "command/render: command/report"
  "command/run: command/symbols"
  "command/cli: command/plan command/workspace command/render command/run")

file(GLOB_RECURSE unplaced ${SOURCE}/src/*.?pp ${SOURCE}/src/*.cu)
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
