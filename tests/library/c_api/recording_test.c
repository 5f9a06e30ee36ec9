/* A recording, which must begin before the process has opened a device. */

#include <plimsoll/plimsoll.h>
#include <stdio.h>

#include "expect.h"

static const char* const path = "c_recording.trace";

static long trace_bytes(void) {
  FILE* file = fopen(path, "rb");
  long bytes = 0;
  EXPECT(file != NULL && fseek(file, 0, SEEK_END) == 0);
  bytes = ftell(file);
  fclose(file);
  return bytes;
}

static void use_blocks(const plimsoll_device* device, long count) {
  for (long index = 0; index < count; ++index) {
    void* block = NULL;
    OK(plimsoll_allocate(device, 1000, NULL, NULL, &block));
    OK(plimsoll_deallocate(device, block, NULL));
  }
}

int main(void) {
  const long blocks = 1000;
  plimsoll_device* device = NULL;
  long recorded_bytes = 0;
  EXPECT(plimsoll_start_recording(NULL) == PLIMSOLL_INVALID_ARGUMENT);
  EXPECT(plimsoll_start_recording("no such folder/trace") == PLIMSOLL_BAD_FILE);
  OK(plimsoll_start_recording(path));
  OK(plimsoll_device_open("host", NULL, &device));
  EXPECT(plimsoll_start_recording(path) == PLIMSOLL_INVALID_ARGUMENT);

  use_blocks(device, blocks);
  plimsoll_stop_recording();
  recorded_bytes = trace_bytes();
  EXPECT(recorded_bytes > 2 * blocks);
  use_blocks(device, blocks);
  plimsoll_stop_recording();
  EXPECT(trace_bytes() == recorded_bytes);

  plimsoll_device_close(device);
  return remove(path);
}
