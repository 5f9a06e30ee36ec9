#ifndef PLIMSOLL_TEST_EXPECT_H
#define PLIMSOLL_TEST_EXPECT_H

#include <plimsoll/plimsoll.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) expect((condition), #condition, __LINE__)
#define OK(call) EXPECT((call) == PLIMSOLL_SUCCESS)

static void expect(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, plimsoll_last_error());
  exit(1);
}

#endif
