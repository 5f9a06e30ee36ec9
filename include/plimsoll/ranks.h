/* Collective calls for the ranks of a job, over any way to gather bytes (C99). plimsoll/mpi.h has them for
 * MPI.
 *
 * Every rank makes the same calls in the same order, and gets the same status. If one fails, on a null device
 * too, all get the message of the first that did. Only a null or bad `ranks` fails on its own rank alone. */
#ifndef PLIMSOLL_RANKS_H
#define PLIMSOLL_RANKS_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <plimsoll/plimsoll.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plimsoll_ranks {
  size_t struct_size;
  size_t count;
  /* Puts `bytes` from each rank into `all`, in the order of the ranks. Returns zero on success. */
  int (*all_gather)(const void* mine, size_t bytes, void* all, void* user_data);
  void* user_data;
} plimsoll_ranks;
#define PLIMSOLL_RANKS_INIT {sizeof(plimsoll_ranks), 0, NULL, NULL}

/* Whether all ranks' requests, which may differ, would be granted together: each within its budget, and those
 * on one card within what it has free. Before saying no, ranks that share a card wait for queued work and
 * trim. */
PLIMSOLL_API plimsoll_status plimsoll_ranks_would_fit(const plimsoll_ranks* ranks,
                                                      const plimsoll_device* device, size_t bytes,
                                                      const plimsoll_allocate_options* options, int* fits);

/* `budget`, such as "8GiB", "80%" or "free", is for a whole card. Each rank gets an equal part of its card's.
 * If one cannot, all keep the budget that they had. `share_bytes` may be null. */
PLIMSOLL_API plimsoll_status plimsoll_ranks_split_budget(const plimsoll_ranks* ranks,
                                                         const plimsoll_device* device, const char* budget,
                                                         size_t* share_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
