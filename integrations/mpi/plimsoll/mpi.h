/* The calls of plimsoll/ranks.h, collective over an MPI intra-communicator (C99 or C++).
 *
 * MPI's binary interface differs between libraries, so this header is compiled with your own. */
#ifndef PLIMSOLL_MPI_H
#define PLIMSOLL_MPI_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <mpi.h>
#include <plimsoll/ranks.h>

/* Names that end in an underscore are private. */
static inline int plimsoll_mpi_gather_(const void* mine, size_t bytes, void* all, void* comm) {
  return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm*)comm);
}

/* It has no ranks, which is an error later on, if the communicator cannot be used. */
static inline plimsoll_ranks plimsoll_mpi_ranks_(MPI_Comm* comm) {
  plimsoll_ranks ranks = PLIMSOLL_RANKS_INIT;
  int has_started = 0;
  int has_ended = 0;
  int is_inter = 0;
  int size = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  if (has_started != 0 && has_ended == 0 && *comm != MPI_COMM_NULL) {
    MPI_Comm_test_inter(*comm, &is_inter);
    if (is_inter == 0) MPI_Comm_size(*comm, &size);
  }
  ranks.count = (size_t)size;
  ranks.all_gather = plimsoll_mpi_gather_;
  ranks.user_data = (void*)comm;
  return ranks;
}

static inline plimsoll_status plimsoll_mpi_would_fit(MPI_Comm comm, const plimsoll_device* device,
                                                     size_t bytes, const plimsoll_allocate_options* options,
                                                     int* fits) {
  const plimsoll_ranks ranks = plimsoll_mpi_ranks_(&comm);
  return plimsoll_ranks_would_fit(&ranks, device, bytes, options, fits);
}

static inline plimsoll_status plimsoll_mpi_split_budget(MPI_Comm comm, const plimsoll_device* device,
                                                        const char* budget, size_t* share_bytes) {
  const plimsoll_ranks ranks = plimsoll_mpi_ranks_(&comm);
  return plimsoll_ranks_split_budget(&ranks, device, budget, share_bytes);
}
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
