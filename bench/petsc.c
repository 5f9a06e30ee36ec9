/* Usage: bench_petsc_<install> [ROUNDS]
 * PETSc on the host kind against PETSc's default allocator. Each trial is a new process, so neither has a
 * warm cache. The figure is the least processor time, the kernel's included, of rounds that alternate. */
#include <petscksp.h>
#include <plimsoll/petsc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../examples/petsc/laplacian.h"

enum { million = 1000000, measures = 3 };

typedef struct Trial {
  double seconds[measures];
  double grown_mib;
} Trial;

static PetscErrorCode assemble_and_solve(void) {
  Mat matrix = NULL;
  Vec x = NULL;
  Vec b = NULL;
  KSP ksp = NULL;
  PetscCall(create_laplacian(PETSC_COMM_SELF, 256, &matrix));
  PetscCall(MatCreateVecs(matrix, &x, &b));
  PetscCall(VecSet(b, 1));
  PetscCall(KSPCreate(PETSC_COMM_SELF, &ksp));
  PetscCall(KSPSetOperators(ksp, matrix, matrix));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  return MatDestroy(&matrix);
}

/* From 8 to 128 bytes. */
static PetscErrorCode take(size_t index, char** object) {
  PetscCall(PetscMalloc(8 + (index * 37 % 121), object));
  **object = 1;
  return 0;
}

static char* objects[million];

static PetscErrorCode all_live_at_once(void) {
  for (size_t i = 0; i < million; ++i) PetscCall(take(i, &objects[i]));
  for (size_t i = 0; i < million; ++i) PetscCall(PetscFree(objects[i]));
  return 0;
}

static PetscErrorCode each_freed_at_once(void) {
  for (size_t i = 0; i < million; ++i) {
    PetscCall(take(i, objects));
    PetscCall(PetscFree(objects[0]));
  }
  return 0;
}

static double peak_mib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (double)usage.ru_maxrss / 1024;
}

static PetscErrorCode run_trial(int uses_plimsoll, int first, int end, Trial* trial) {
  static PetscErrorCode (*const work[measures])(void) = {assemble_and_solve, each_freed_at_once,
                                                         all_live_at_once};
  if (uses_plimsoll) PetscCall(plimsoll_petsc_install(NULL, PLIMSOLL_MALLOC_HOST));
  PetscCall(PetscInitializeNoArguments());
  memset((void*)objects, 0, sizeof objects);
  const double before_mib = peak_mib();
  for (int measure = first; measure < end; ++measure) {
    const clock_t start = clock();
    PetscCall(work[measure]());
    trial->seconds[measure] = (double)(clock() - start) / CLOCKS_PER_SEC;
  }
  trial->grown_mib = peak_mib() - before_mib;
  return PetscFinalize();
}

static void run_apart(int uses_plimsoll, int first, int end, Trial* trial) {
  int status = -1;
  const pid_t child = fork();
  if (child == 0) exit((int)run_trial(uses_plimsoll, first, end, trial));
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0) exit(1);
}

int main(int argc, char** argv) {
  static const char* const names[measures] = {"GMRES with ILU on 65,536 unknowns",
                                              "A million mallocs, each freed at once",
                                              "A million mallocs, then their frees"};
  const long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 7;
  Trial* trial = mmap(NULL, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Trial least[2] = {{{0}, 0}, {{0}, 0}};
  if (argc > 2 || rounds < 1 || trial == MAP_FAILED) {
    fprintf(stderr, "Usage: %s [ROUNDS]\n", argv[0]);
    return 2;
  }
  for (long round = 0; round < 2 * rounds; ++round) {
    Trial* own = &least[round % 2];
    run_apart((int)(round % 2), 0, 1, trial);
    run_apart((int)(round % 2), 1, measures, trial);
    if (round < 2) *own = *trial;
    for (int i = 0; i < measures; ++i) own->seconds[i] = PetscMin(own->seconds[i], trial->seconds[i]);
  }
  printf("| PETSc %d.%d | Default | Plimsoll | Ratio |\n|---|---|---|---|\n", PETSC_VERSION_MAJOR,
         PETSC_VERSION_MINOR);
  for (int i = 0; i < measures; ++i) {
    printf("| %s | %.1f ms | %.1f ms | %.2f |\n", names[i], 1e3 * least[0].seconds[i],
           1e3 * least[1].seconds[i], least[1].seconds[i] / least[0].seconds[i]);
  }
  printf("| Resident memory for that million | %.0f MiB | %.0f MiB | %.2f |\n", least[0].grown_mib,
         least[1].grown_mib, least[1].grown_mib / least[0].grown_mib);
  return 0;
}
