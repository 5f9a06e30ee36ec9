/* The static planner in C (C99). planner.hpp says more about each member, and plimsoll.h has the rules. */
#ifndef PLIMSOLL_PLANNER_H
#define PLIMSOLL_PLANNER_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <plimsoll/plimsoll.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From `lower` up to, but not including, `upper`. It never grows. */
typedef struct plimsoll_time_span {
  int64_t lower;
  int64_t upper;
} plimsoll_time_span;

/* In an array, all have the same struct_size. */
typedef struct plimsoll_plan_buffer {
  size_t struct_size;
  plimsoll_time_span lifetime;
  size_t bytes;
  /* Zero for none. */
  size_t alignment;
  /* Null unless the buffer is pinned. */
  const size_t* pinned_offset;
  const plimsoll_time_span* gaps;
  size_t gap_count;
} plimsoll_plan_buffer;
#define PLIMSOLL_PLAN_BUFFER_INIT {sizeof(plimsoll_plan_buffer), {0, 0}, 0, 0, NULL, NULL, 0}

/* Zero always means that there is none, or the default. */
typedef struct plimsoll_plan_options {
  size_t struct_size;
  size_t capacity_bytes;
  uint64_t time_limit_ns;
  uint64_t work_limit;
  uint64_t seed;
  size_t thread_count;
  /* Returning zero ends the search with the best plan so far. */
  int (*progress)(size_t peak_bytes, size_t lower_bound_bytes, double fraction, void* user_data);
  void* user_data;
} plimsoll_plan_options;
#define PLIMSOLL_PLAN_OPTIONS_INIT {sizeof(plimsoll_plan_options), 0, 0, 0, 0, 0, NULL, NULL}

typedef enum plimsoll_plan_fit {
  PLIMSOLL_PLAN_UNDECIDED = 0,
  PLIMSOLL_PLAN_FITS = 1,
  PLIMSOLL_PLAN_CANNOT_FIT = 2,
  PLIMSOLL_PLAN_MAX_ENUM = 0x7FFFFFFF
} plimsoll_plan_fit;

typedef struct plimsoll_plan {
  size_t struct_size;
  size_t peak_bytes;
  size_t lower_bound_bytes;
  plimsoll_plan_fit fit;
  int is_optimal;
  int64_t tightest_moment;
  size_t tightest_buffer_count;
  uint64_t work_done;
} plimsoll_plan;
#define PLIMSOLL_PLAN_INIT {sizeof(plimsoll_plan), 0, 0, PLIMSOLL_PLAN_UNDECIDED, 0, 0, 0, 0}

/* `offsets` has room for `count` values, and so has `tightest_buffers` unless it is null. `options` may be
 * null. That no plan fits is an answer, not a failure. */
PLIMSOLL_API plimsoll_status plimsoll_make_plan(const plimsoll_plan_buffer* buffers, size_t count,
                                                const plimsoll_plan_options* options, size_t* offsets,
                                                size_t* tightest_buffers, plimsoll_plan* plan);

/* PLIMSOLL_INVALID_ARGUMENT, with the reason as the last error, unless the offsets are a valid plan. A
 * capacity of zero is none. */
PLIMSOLL_API plimsoll_status plimsoll_check_plan(const plimsoll_plan_buffer* buffers, size_t count,
                                                 const size_t* offsets, size_t capacity_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
