/* What the Fortran module must agree with. */
#include <plimsoll/ranks.h>

void layouts_in_c(size_t sizes[5], int constants[21], plimsoll_device_options* device,
                  plimsoll_allocate_options* allocate, plimsoll_statistics* statistics) {
  static const int values[21] = {
      PLIMSOLL_SUCCESS,        PLIMSOLL_OUT_OF_MEMORY,   PLIMSOLL_INVALID_ARGUMENT, PLIMSOLL_NO_DEVICE,
      PLIMSOLL_UNSUPPORTED,    PLIMSOLL_BUDGET_CONFLICT, PLIMSOLL_DRIVER_FAILURE,   PLIMSOLL_FORKED,
      PLIMSOLL_DOUBLE_FREE,    PLIMSOLL_FOREIGN_POINTER, PLIMSOLL_INTERIOR_POINTER, PLIMSOLL_CORRUPTION,
      PLIMSOLL_BAD_FILE,       PLIMSOLL_VIEW_CONFLICT,   PLIMSOLL_IMPLICIT_MOVE,    PLIMSOLL_SINGULAR,
      PLIMSOLL_INTERNAL_ERROR, PLIMSOLL_KIND_DEVICE,     PLIMSOLL_KIND_PINNED,      PLIMSOLL_KIND_MANAGED,
      PLIMSOLL_KIND_SHAREABLE};
  for (int i = 0; i < 21; ++i) constants[i] = values[i];
  sizes[0] = sizeof *device;
  sizes[1] = sizeof *allocate;
  sizes[2] = sizeof *statistics;
  sizes[3] = sizeof(plimsoll_shortage);
  sizes[4] = sizeof(plimsoll_ranks);
  device->map_pages = PLIMSOLL_OFF;
  allocate->overflow = 3;
  statistics->metadata_bytes = 4;
  statistics->spilled_bytes = 5;
}
