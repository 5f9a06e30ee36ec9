#ifndef PLIMSOLL_EXPORT_H
#define PLIMSOLL_EXPORT_H

/* Marks what libplimsoll.so exports. Everything else in the library is hidden. */
#define PLIMSOLL_API __attribute__((visibility("default")))

#endif
