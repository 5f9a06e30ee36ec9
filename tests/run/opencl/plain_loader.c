// Stands for a libOpenCL that was built without layers.

int plain_loader_platform_count(void) { return 0; }
