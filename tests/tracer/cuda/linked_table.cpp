#include "tracer/cuda/driver_table.hpp"

void plimsoll::test::fill_from_linker(DriverTable* table) {
#define PLIMSOLL_TAKE(name, suffix) table->name = name##suffix;
  PLIMSOLL_PROGRAM_CALLS(PLIMSOLL_TAKE)
#undef PLIMSOLL_TAKE
}

void* plimsoll::test::find_from_library(const char* name) {
  void* volatile found = dlsym(RTLD_DEFAULT, name);  // A tail call would ask for the caller's caller.
  return found;
}
