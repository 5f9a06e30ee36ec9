/* The helpers for CUDA, on the stand-in driver. No PETSc with CUDA can run on that. The host reaches its
 * memory, so PETSc's host types stand for the CUDA ones, and this checks only Plimsoll's side. */
#include <petscdevice.h>
#include <petscmat.h>

#include "library/c_api/expect.h"

#define PETSC(call) EXPECT((call) == 0)

/* A PETSc without devices has macros by some of these names. */
#undef PetscDeviceCreate
#undef PetscDeviceGetDeviceId
#undef PetscDeviceDestroy
/* NOLINTBEGIN(readability-identifier-naming) */
#define PETSC_HAVE_CUDA 1
#define PetscDeviceCreate(type, id, device) (*(device) = NULL, 0)
#define PetscDeviceGetDeviceId(device, id) (*(id) = 1, 0)
#define PetscDeviceDestroy(device) ((void)(device), 0)
#define VecCreateSeqCUDAWithArray VecCreateSeqWithArray
#define VecCreateMPICUDAWithArray VecCreateMPIWithArray
#define MatCreateDenseCUDA MatCreateDense
/* NOLINTEND(readability-identifier-naming) */
#include <plimsoll/petsc.h>

static size_t live_bytes_on(const plimsoll_device* device) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(device, &statistics));
  return statistics.live_bytes;
}

enum { array_bytes = 3 << 20, rows = array_bytes / sizeof(PetscScalar) };

static PetscScalar* array_of(Vec vec) {
  PetscScalar* array = NULL;
  PETSC(VecGetArray(vec, &array));
  PetscScalar* kept = array;
  PETSC(VecRestoreArray(vec, &array));
  return kept;
}

/* The stand-in runs a stream's work only when something waits for it. */
static void an_array_suits_mpi_and_outlasts_the_work_of_any_stream(const plimsoll_device* gpu) {
  const unsigned char pattern = 0x3f;
  plimsoll_stream* other = NULL;
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  Vec vec = NULL;
  PetscReal norm = 1;
  OK(plimsoll_stream_create(gpu, &other));
  PETSC(plimsoll_petsc_create_cuda_vec(PETSC_COMM_WORLD, PETSC_DECIDE, rows, &vec));
  OK(plimsoll_find_pointer(array_of(vec), &info, NULL));
  EXPECT(info.kind == PLIMSOLL_KIND_SHAREABLE);
  OK(plimsoll_fill(other, array_of(vec), &pattern, 1, array_bytes));
  PETSC(VecDestroy(&vec));

  PETSC(plimsoll_petsc_create_cuda_vec(PETSC_COMM_WORLD, PETSC_DECIDE, rows, &vec));
  OK(plimsoll_stream_synchronize(other));
  PETSC(VecNorm(vec, NORM_1, &norm));
  EXPECT(norm == 0);
  PETSC(VecDestroy(&vec));
  plimsoll_stream_destroy(other);
}

int main(void) {
  plimsoll_device* gpu = NULL;
  Vec vec = NULL;
  Mat matrix = NULL;
  PetscReal norm = 1;
  PetscInt lda = 0;
  PETSC(PetscInitializeNoArguments());
  OK(plimsoll_device_open("cuda:1", NULL, &gpu));
  OK(plimsoll_set_budget(gpu, 4 << 20));

  /* The budget has room for one, so the second vector gets the memory that the first one wrote. */
  for (int round = 1; round <= 2; ++round) {
    PETSC(plimsoll_petsc_create_cuda_vec(PETSC_COMM_WORLD, PETSC_DECIDE, rows, &vec));
    EXPECT(live_bytes_on(gpu) == array_bytes);
    PETSC(VecNorm(vec, NORM_1, &norm));
    EXPECT(norm == 0);
    PETSC(VecSet(vec, 1));
    PETSC(VecDestroy(&vec));
  }

  an_array_suits_mpi_and_outlasts_the_work_of_any_stream(gpu);

  PETSC(plimsoll_petsc_create_cuda_dense(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, 70, 7, &matrix));
  PETSC(MatDenseGetLDA(matrix, &lda));
  const size_t pitch_bytes = (size_t)lda * sizeof(PetscScalar);
  EXPECT(pitch_bytes % 256 == 0 && live_bytes_on(gpu) == 7 * pitch_bytes);
  PETSC(MatDestroy(&matrix));

  PETSC(PetscPushErrorHandler(PetscReturnErrorHandler, NULL));
  EXPECT(plimsoll_petsc_create_cuda_vec(PETSC_COMM_WORLD, PETSC_DECIDE, 1 << 22, &vec) == PETSC_ERR_MEM);
  PETSC(PetscPopErrorHandler());
  EXPECT(vec == NULL && live_bytes_on(gpu) == 0);
  plimsoll_device_close(gpu);
  return (int)PetscFinalize();
}
