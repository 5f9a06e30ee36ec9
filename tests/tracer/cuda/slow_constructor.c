/* Lets the program that loads it run a handler while the loader's lock is held. */
#include <signal.h>

__attribute__((constructor)) static void hand_over(void) { raise(SIGUSR1); }
