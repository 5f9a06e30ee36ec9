/* The planner's C interface, compiled as C99. */

#include <plimsoll/planner.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, plimsoll_last_error()), 1

static int note_bound(size_t peak_bytes, size_t lower_bound_bytes, double fraction, void* bound) {
  *(size_t*)bound = lower_bound_bytes;
  return peak_bytes > 0 && fraction < 1;
}

int main(void) {
  const size_t pin = 8;
  const plimsoll_time_span gap = {1, 2};
  const plimsoll_plan_buffer buffers[] = {{sizeof(plimsoll_plan_buffer), {0, 3}, 8, 0, NULL, &gap, 1},
                                          {sizeof(plimsoll_plan_buffer), {1, 2}, 7, 4, NULL, NULL, 0},
                                          {sizeof(plimsoll_plan_buffer), {0, 3}, 2, 0, &pin, NULL, 0}};
  size_t offsets[3];
  size_t blamed[3];
  size_t bound = 0;
  plimsoll_plan plan = PLIMSOLL_PLAN_INIT;
  plimsoll_plan_options options = PLIMSOLL_PLAN_OPTIONS_INIT;

  EXPECT(plimsoll_make_plan(buffers, 3, NULL, offsets, NULL, &plan) == PLIMSOLL_SUCCESS);
  EXPECT(plan.peak_bytes == 10 && plan.is_optimal && plan.fit == PLIMSOLL_PLAN_FITS && offsets[2] == pin);
  EXPECT(plimsoll_check_plan(buffers, 3, offsets, 10) == PLIMSOLL_SUCCESS);
  offsets[1] = 4;
  EXPECT(plimsoll_check_plan(buffers, 3, offsets, 0) == PLIMSOLL_INVALID_ARGUMENT);
  EXPECT(strstr(plimsoll_last_error(), "collides") != NULL);

  options.capacity_bytes = 9;
  options.progress = note_bound;
  options.user_data = &bound;
  EXPECT(plimsoll_make_plan(buffers, 3, &options, offsets, blamed, &plan) == PLIMSOLL_SUCCESS);
  EXPECT(plan.fit == PLIMSOLL_PLAN_CANNOT_FIT && bound == 10);
  EXPECT(plan.tightest_buffer_count == 2 && blamed[0] == 0 && blamed[1] == 2);
  EXPECT(plimsoll_make_plan(NULL, 3, NULL, offsets, NULL, &plan) == PLIMSOLL_INVALID_ARGUMENT);
  return 0;
}
