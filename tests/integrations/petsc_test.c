/* Usage: petsc_test all|solve|late|yielded [PETSc's options] */
#include <petscksp.h>
#include <plimsoll/petsc.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../examples/petsc/laplacian.h"
#include "library/c_api/expect.h"

#define PETSC(call) EXPECT((call) == 0)

static plimsoll_device* host_memory;
static plimsoll_device* device;

static size_t live_bytes_on(const plimsoll_device* which) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(which, &statistics));
  return statistics.live_bytes;
}

static int is_of_kind(const void* pointer, plimsoll_malloc_kind kind) {
  static const plimsoll_kind kinds[] = {PLIMSOLL_KIND_DEVICE, PLIMSOLL_KIND_PINNED, PLIMSOLL_KIND_MANAGED,
                                        PLIMSOLL_KIND_MANAGED};
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  return plimsoll_find_pointer(pointer, &info, NULL) == PLIMSOLL_SUCCESS && info.kind == kinds[kind] &&
         (strcmp(info.device_name, "system") == 0) == (kind == PLIMSOLL_MALLOC_HOST);
}

static int vec_is_of_kind(Vec vec, plimsoll_malloc_kind kind) {
  const PetscScalar* array = NULL;
  PETSC(VecGetArrayRead(vec, &array));
  const int is = is_of_kind(array, kind) && (uintptr_t)array % PETSC_MEMALIGN == 0;
  PETSC(VecRestoreArrayRead(vec, &array));
  return is;
}

typedef struct History {
  PetscReal residuals[200];
  PetscInt count;
  int was_of_kind;
} History;

static History solve(plimsoll_malloc_kind kind) {
  History history = {{0}, 0, 0};
  Mat matrix = NULL;
  Vec x = NULL;
  Vec b = NULL;
  KSP ksp = NULL;
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  PETSC(create_laplacian(PETSC_COMM_WORLD, 48, &matrix));
  PETSC(MatCreateVecs(matrix, &x, &b));
  PETSC(VecSet(b, 1));
  PETSC(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PETSC(KSPSetOperators(ksp, matrix, matrix));
  PETSC(KSPSetResidualHistory(ksp, history.residuals, 200, PETSC_TRUE));
  PETSC(KSPSolve(ksp, b, x));
  PETSC(KSPGetConvergedReason(ksp, &reason));
  PETSC(KSPGetResidualHistory(ksp, NULL, &history.count));
  EXPECT(reason > 0 && history.count > 20);
  history.was_of_kind = vec_is_of_kind(x, kind);
  PETSC(KSPDestroy(&ksp));
  PETSC(VecDestroy(&x));
  PETSC(VecDestroy(&b));
  PETSC(MatDestroy(&matrix));
  return history;
}

static void a_solve_is_the_same_in_every_kind(void) {
  History plain = {{0}, 0, 0};
  for (int kind = -1; kind <= PLIMSOLL_MALLOC_MANAGED_ON_DEVICE; ++kind) {
    if (kind >= 0) PETSC(plimsoll_petsc_install(device, (plimsoll_malloc_kind)kind));
    PETSC(PetscInitializeNoArguments());
    const History history = solve(kind >= 0 ? (plimsoll_malloc_kind)kind : PLIMSOLL_MALLOC_HOST);
    EXPECT((live_bytes_on(device) != 0) == (kind == PLIMSOLL_MALLOC_MANAGED_ON_DEVICE));
    PETSC(PetscFinalize());
    if (kind < 0) plain = history;
    EXPECT(history.was_of_kind == (kind >= 0) && history.count == plain.count);
    for (PetscInt i = 0; i < plain.count; ++i) EXPECT(history.residuals[i] == plain.residuals[i]);
    EXPECT(live_bytes_on(device) == 0 && live_bytes_on(host_memory) == 0);
  }
}

static void one_object_has_its_own_kind(void) {
  Mat matrix = NULL;
  Vec x = NULL;
  PetscScalar* values = NULL;
  PetscInt* numbers = NULL;
  PETSC(plimsoll_petsc_push_kind(device, PLIMSOLL_MALLOC_MANAGED_ON_HOST));
  PETSC(create_laplacian(PETSC_COMM_SELF, 20, &matrix));
  PETSC(PetscCalloc1(3, &numbers));
  PETSC(plimsoll_petsc_pop_kind());

  PETSC(MatCreateVecs(matrix, &x, NULL));
  PETSC(MatSeqAIJGetArray(matrix, &values));
  EXPECT(is_of_kind(values, PLIMSOLL_MALLOC_MANAGED_ON_HOST) && vec_is_of_kind(x, PLIMSOLL_MALLOC_HOST));
  PETSC(MatSeqAIJRestoreArray(matrix, &values));
  numbers[1] = 5;
  PETSC(PetscRealloc(100000, &numbers));
  EXPECT(is_of_kind(numbers, PLIMSOLL_MALLOC_MANAGED_ON_HOST) && numbers[1] == 5 && numbers[2] == 0);
  PETSC(PetscRealloc(0, &numbers));
  EXPECT(numbers == NULL);
  PETSC(VecDestroy(&x));
  PETSC(MatDestroy(&matrix));
}

static void helpers_make_objects_that_own_their_arrays(void) {
  const plimsoll_malloc_kind kind = PLIMSOLL_MALLOC_MANAGED_ON_DEVICE;
  Mat matrix = NULL;
  Vec x = NULL;
  Vec y = NULL;
  PetscInt lda = 0;
  PetscInt rows = 0;
  PetscScalar* array = NULL;
  PetscScalar sum = 0;
  PETSC(plimsoll_petsc_create_dense(PETSC_COMM_WORLD, device, kind, PETSC_DECIDE, PETSC_DECIDE, 70, 7,
                                    &matrix));
  PETSC(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, kind, PETSC_DECIDE, 7, &x));
  PETSC(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, NULL, PLIMSOLL_MALLOC_PINNED, PETSC_DECIDE, 70, &y));
  EXPECT(vec_is_of_kind(x, kind) && vec_is_of_kind(y, PLIMSOLL_MALLOC_PINNED));
  PETSC(MatGetLocalSize(matrix, &rows, NULL));
  PETSC(MatDenseGetLDA(matrix, &lda));
  PETSC(MatDenseGetArray(matrix, &array));
  EXPECT(is_of_kind(array, kind) && lda > rows && (uintptr_t)array % 256 == 0 &&
         (uintptr_t)&array[lda] % 256 == 0);
  for (PetscInt row = 0; row < rows; ++row) array[(6 * lda) + row] = 2;
  PETSC(MatDenseRestoreArray(matrix, &array));
  PETSC(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PETSC(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PETSC(VecShift(x, 3));
  PETSC(MatMult(matrix, x, y));
  PETSC(VecSum(y, &sum));
  EXPECT(sum == 2 * 3 * 70);
  PETSC(MatDestroy(&matrix));
  PETSC(VecDestroy(&x));
  PETSC(VecDestroy(&y));
  PETSC(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, kind, 0, PETSC_DECIDE, &x));
  PETSC(VecDestroy(&x));
  EXPECT(live_bytes_on(device) == 0);
}

static void failures_are_petsc_errors_on_all_ranks(void) {
  int rank = 0;
  Vec x = NULL;
  void* block = NULL;
  MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
  PETSC(PetscPushErrorHandler(PetscReturnErrorHandler, NULL));
  OK(plimsoll_set_budget(device, rank == 0 ? 2 << 20 : 64 << 20));
  EXPECT(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, PLIMSOLL_MALLOC_MANAGED_ON_DEVICE, 1 << 20,
                                   PETSC_DECIDE, &x) == PETSC_ERR_MEM);
  EXPECT(x == NULL && live_bytes_on(device) == 0);
  EXPECT(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, PLIMSOLL_MALLOC_HOST, rank == 0 ? -7 : 1,
                                   PETSC_DECIDE, &x) == PETSC_ERR_ARG_OUTOFRANGE);
  EXPECT(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, PLIMSOLL_MALLOC_HOST, 2, 5, &x) ==
         PETSC_ERR_ARG_SIZ);
  EXPECT(plimsoll_petsc_create_vec(PETSC_COMM_WORLD, device, PLIMSOLL_MALLOC_HOST, 2, rank == 0 ? 5 : 4,
                                   &x) == PETSC_ERR_ARG_SIZ);
  EXPECT(PetscMalloc((size_t)1 << 50, &block) == PETSC_ERR_MEM);
  EXPECT(plimsoll_petsc_pop_kind() != 0);
  PETSC(PetscPopErrorHandler());
}

static void a_child_can_use_petsc_objects(void) {
  Vec x = NULL;
  PetscScalar sum = 0;
  int status = -1;
  PETSC(VecCreateSeq(PETSC_COMM_SELF, 5000, &x));
  PETSC(VecSet(x, 1));
  const pid_t child = fork();
  if (child == 0) {
    PetscScalar* array = NULL;
    char* text = NULL;
    PETSC(VecGetArray(x, &array));
    PETSC(PetscStrallocpy("child", &text));
    _exit(array[4999]++ == 1 && text[0] == 'c' ? 0 : 1);
  }
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  PETSC(VecSum(x, &sum));
  EXPECT(sum == 5000);
  PETSC(VecDestroy(&x));
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2);
  const char* mode = argv[1];
  const int is_late = strcmp(mode, "late") == 0;
  MPI_Init(&argc, &argv); /* Then PETSc can start more than once. */
  OK(plimsoll_device_open("system", NULL, &host_memory));
  OK(plimsoll_device_open(NULL, NULL, &device));
  if (strcmp(mode, "all") == 0) a_solve_is_the_same_in_every_kind();

  if (!is_late) PETSC(plimsoll_petsc_install(NULL, PLIMSOLL_MALLOC_HOST));
  PETSC(PetscInitialize(&argc, &argv, NULL, NULL));
  if (is_late) EXPECT(plimsoll_petsc_install(NULL, PLIMSOLL_MALLOC_HOST) == PETSC_ERR_ORDER);
  if (is_late || strcmp(mode, "yielded") == 0) {
    EXPECT(plimsoll_petsc_push_kind(device, PLIMSOLL_MALLOC_PINNED) == PETSC_ERR_ORDER);
    EXPECT(!solve(PLIMSOLL_MALLOC_HOST).was_of_kind);
    helpers_make_objects_that_own_their_arrays();
  } else {
    EXPECT(solve(PLIMSOLL_MALLOC_HOST).was_of_kind);
    one_object_has_its_own_kind();
    helpers_make_objects_that_own_their_arrays();
    failures_are_petsc_errors_on_all_ranks();
    a_child_can_use_petsc_objects();
  }
  PETSC(PetscFinalize());
  EXPECT(live_bytes_on(host_memory) == 0);
  MPI_Finalize();
  puts("passed");
  return 0;
}
