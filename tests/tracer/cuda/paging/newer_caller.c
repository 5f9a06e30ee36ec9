/* A library that links a launch for which the tracer has no hook. */

int cuLaunchKernel_v99(void);

__attribute__((visibility("default"))) int launch_in_newer_form(void) { return cuLaunchKernel_v99(); }
