/* A runtime on top of CUDA. The tracer hooks its one function, which runs what the test gives it. */

#pragma GCC visibility push(default)

int hipEventQuery(void (*work)(void)) {
  work();
  return 0;
}

/* Neither of these imports may stop paging. One is an old form, and the other is not the driver's. */
int cuMemsetD8(void);
__attribute__((weak)) int cuLaunchOfAnotherLibrary(void);

int call_harmless_imports(void) { return cuMemsetD8() + cuLaunchOfAnotherLibrary(); }
