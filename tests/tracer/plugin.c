static inline __attribute__((always_inline)) void inlined(void (*back)(unsigned long), unsigned long bytes) {
  back(bytes);
}

__attribute__((noinline)) static void hidden(void (*back)(unsigned long), unsigned long bytes) {
  volatile char room[FRAME_BYTES];
  room[bytes % 8] = 0;
  inlined(back, bytes);
  room[1] = room[bytes % 8];
}

__attribute__((visibility("default"))) void call_back(void (*back)(unsigned long), unsigned long bytes) {
  hidden(back, bytes);
}
