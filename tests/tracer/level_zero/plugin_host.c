// Usage: run_plugin_host PLUGIN
// Loads a plug-in as Python does, so that its symbols stay its own, and calls its function "play".

#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char** argv) {
  void* plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (plugin == NULL) return 1;
  void (*play)(void) = NULL;
  *(void**)&play = dlsym(plugin, "play");
  play();
  return 0;
}
