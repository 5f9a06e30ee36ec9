#ifndef PLIMSOLL_EXAMPLE_LAPLACIAN_H
#define PLIMSOLL_EXAMPLE_LAPLACIAN_H

#include <petscmat.h>

/* The five-point Laplacian on a square grid. */
static inline PetscErrorCode create_laplacian(MPI_Comm comm, PetscInt side, Mat* matrix) {
  const PetscInt size = side * side;
  PetscInt first = 0;
  PetscInt end = 0;
  PetscCall(MatCreateAIJ(comm, PETSC_DECIDE, PETSC_DECIDE, size, size, 5, NULL, 4, NULL, matrix));
  PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    /* PETSc leaves out negative columns. */
    const PetscInt columns[] = {row - side, row % side != 0 ? row - 1 : -1, row,
                                (row + 1) % side != 0 ? row + 1 : -1, row + side < size ? row + side : -1};
    const PetscScalar values[] = {-1, -1, 4, -1, -1};
    PetscCall(MatSetValues(*matrix, 1, &row, 5, columns, values, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(*matrix, MAT_FINAL_ASSEMBLY));
  return MatAssemblyEnd(*matrix, MAT_FINAL_ASSEMBLY);
}

#endif
