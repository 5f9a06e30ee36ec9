// Stands for a libOpenCL that has no layers and loads no vendors.

int plain_loader_platform_count(void) { return 0; }
