/* The helpers for CUDA, with a PETSc that has it and a real GPU. */
#include <petscksp.h>
#include <plimsoll/petsc.h>

#ifdef PETSC_HAVE_CUDA
#include "../../examples/petsc/laplacian.h"
#include "library/c_api/expect.h"

#define PETSC(call) EXPECT((call) == 0)

static int is_on_the_heap(const void* pointer) {
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  return plimsoll_find_pointer(pointer, &info, NULL) == PLIMSOLL_SUCCESS &&
         info.kind == PLIMSOLL_KIND_SHAREABLE && strncmp(info.device_name, "cuda", 4) == 0;
}

static void solve(Mat matrix, Vec right, Vec solution) {
  KSP solver = NULL;
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  PETSC(VecSet(right, 1));
  PETSC(KSPCreate(PETSC_COMM_WORLD, &solver));
  PETSC(KSPSetOperators(solver, matrix, matrix));
  PETSC(KSPSetType(solver, KSPCG));
  PETSC(KSPSolve(solver, right, solution));
  PETSC(KSPGetConvergedReason(solver, &reason));
  EXPECT(reason > 0);
  PETSC(KSPDestroy(&solver));
}

static void solves_as_with_petscs_own_vectors(void) {
  const PetscInt side = 96;
  Mat matrix = NULL;
  Vec ours[2] = {NULL, NULL};
  Vec theirs[2] = {NULL, NULL};
  const PetscScalar* array = NULL;
  PetscReal norm = 1;
  PETSC(create_laplacian(PETSC_COMM_WORLD, side, &matrix));
  PETSC(MatConvert(matrix, MATAIJCUSPARSE, MAT_INPLACE_MATRIX, &matrix));
  PETSC(MatCreateVecs(matrix, &theirs[0], &theirs[1]));
  for (int i = 0; i < 2; ++i) {
    PETSC(plimsoll_petsc_create_cuda_vec(PETSC_COMM_WORLD, PETSC_DECIDE, side * side, &ours[i]));
  }
  PETSC(VecNorm(ours[1], NORM_1, &norm));
  EXPECT(norm == 0);

  solve(matrix, theirs[0], theirs[1]);
  solve(matrix, ours[0], ours[1]);
  PETSC(VecCUDAGetArrayRead(ours[1], &array));
  EXPECT(is_on_the_heap(array));
  PETSC(VecCUDARestoreArrayRead(ours[1], &array));
  PETSC(VecAXPY(theirs[1], -1, ours[1]));
  PETSC(VecNorm(theirs[1], NORM_INFINITY, &norm));
  EXPECT(norm < 1e-9);

  for (int i = 0; i < 2; ++i) {
    PETSC(VecDestroy(&ours[i]));
    PETSC(VecDestroy(&theirs[i]));
  }
  PETSC(MatDestroy(&matrix));
}

/* Entry (i, j) is i + j, set on the host and multiplied on the device. */
static void multiplies_by_a_pitched_matrix(void) {
  const PetscInt rows = 70;
  const PetscInt columns = 7;
  Mat matrix = NULL;
  Vec x = NULL;
  Vec y = NULL;
  const PetscScalar* array = NULL;
  PetscInt first = 0;
  PetscInt end = 0;
  PETSC(
      plimsoll_petsc_create_cuda_dense(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, rows, columns, &matrix));
  PETSC(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    for (PetscInt column = 0; column < columns; ++column) {
      PETSC(MatSetValue(matrix, row, column, row + column, ADD_VALUES));
    }
  }
  PETSC(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PETSC(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PETSC(MatCreateVecs(matrix, &x, &y));
  PETSC(VecSet(x, 1));
  PETSC(MatMult(matrix, x, y));
  PETSC(VecGetArrayRead(y, &array));
  for (PetscInt row = first; row < end; ++row) EXPECT(array[row - first] == (columns * row) + 21);
  PETSC(VecRestoreArrayRead(y, &array));
  PETSC(MatDenseCUDAGetArrayRead(matrix, &array));
  EXPECT(is_on_the_heap(array));
  PETSC(MatDenseCUDARestoreArrayRead(matrix, &array));
  PETSC(VecDestroy(&x));
  PETSC(VecDestroy(&y));
  PETSC(MatDestroy(&matrix));
}

int main(int argc, char** argv) {
  plimsoll_device* gpu = NULL;
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  if (plimsoll_device_open("cuda", NULL, &gpu) != PLIMSOLL_SUCCESS) {
    puts("The test lacks its device: there is no NVIDIA GPU");
    return 0;
  }
  PETSC(plimsoll_petsc_install(NULL, PLIMSOLL_MALLOC_HOST));
  /* Or else PETSc stops where MPI knows no GPU. */
  PETSC(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "0"));
  PETSC(PetscInitialize(&argc, &argv, NULL, NULL));
  solves_as_with_petscs_own_vectors();
  multiplies_by_a_pitched_matrix();
  OK(plimsoll_get_statistics(gpu, &statistics));
  EXPECT(statistics.peak_live_bytes != 0 && statistics.live_bytes == 0);
  plimsoll_device_close(gpu);
  return (int)PetscFinalize();
}
#else
int main(void) {
  puts("The test lacks its device: this PETSc has no CUDA");
  return 0;
}
#endif
