// Stands in for the libsycl of oneAPI 2024, which starts a stream of XPTI's but has no Unified Runtime.

#include <dlfcn.h>
#include <stddef.h>

__attribute__((constructor)) static void start_stream(void) {
  void (*start)(unsigned, unsigned, const char*, const char*) = NULL;
  *(void**)&start = dlsym(dlopen(NULL, RTLD_NOW), "xptiTraceInit");
  if (start != NULL) start(7, 2, "sycl 7.2", "sycl");
}
