/* Prints what dlsym and dlerror answer before the driver is loaded, once a plug-in has it, and once all have
 * it. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void tell(const char* where, const char* name, const void* found) {
  const char* error = dlerror();
  const char* cause = error != NULL ? strstr(error, "undefined symbol") : "no error";
  printf("%s %s: %s, %s\n", where, name, found != NULL ? "found" : "missing", cause != NULL ? cause : error);
}

static void look(void* plugin) {
  static const char* const names[] = {"cuMemAlloc_v2", "cuLaunchGrid", "cuNoSuchThing",
                                      "hipMalloc",     "puts",         "fill_from_linker"};
  void* everything = dlopen(NULL, RTLD_NOW);
  for (size_t index = 0; index < sizeof names / sizeof *names; ++index) {
    const char* name = names[index];
    tell("default", name, dlsym(RTLD_DEFAULT, name));
    tell("next", name, dlsym(RTLD_NEXT, name));
    tell("program", name, dlsym(everything, name));
    if (plugin == NULL) continue;
    tell("plug-in", name, dlsym(plugin, name));
    void* (*find_from_library)(const char*) = NULL;
    *(void**)&find_from_library = dlsym(plugin, "find_from_library");
    tell("plug-in's default", name, find_from_library(name));
  }
}

int main(void) {
  look(NULL);
  look(dlopen(LINKED_TABLE_NAME, RTLD_NOW | RTLD_LOCAL));
  look(dlopen(LINKED_TABLE_NAME, RTLD_NOW | RTLD_GLOBAL));
  return 3;
}
