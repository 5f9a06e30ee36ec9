// Stands in for the libsycl of oneAPI 2024. Only its name matters.

int old_libsycl;
