/* PETSc 3.18 and later on Plimsoll's memory (C99 or C++).
 *
 * PETSc's binary interface differs between installs, so this header is compiled with your own. All state is
 * in libplimsoll.so. Failures are PETSc errors that carry Plimsoll's message. A null device is "auto". */
#ifndef PLIMSOLL_PETSC_H
#define PLIMSOLL_PETSC_H

/* NOLINTBEGIN(modernize-*,readability-implicit-bool-conversion): this is C. */
#include <petscmat.h>
#include <plimsoll/malloc.h>
#include <stdio.h>
#include <string.h>

#if PETSC_VERSION_LT(3, 18, 0)
#error "<plimsoll/petsc.h> needs PETSc 3.18 or later. With an older one, use `plimsoll run --budget`."
#endif
#ifdef PETSC_HAVE_CUDA
#include <petscdevice.h>
#endif

/* Call it before PetscInitialize, and again before any later one. PetscMalloc then gives `kind`. */
static inline PetscErrorCode plimsoll_petsc_install(const plimsoll_device* device, plimsoll_malloc_kind kind);

/* Until the pop, this thread's PetscMalloc gives `kind`. Objects may be used and destroyed after it. */
static inline PetscErrorCode plimsoll_petsc_push_kind(const plimsoll_device* device,
                                                      plimsoll_malloc_kind kind);
static inline PetscErrorCode plimsoll_petsc_pop_kind(void);

/* These create an object of zeros that owns its array. They are collective, fail on all ranks or none, and
 * need no plimsoll_petsc_install. Either size may be PETSC_DECIDE. Each column starts at a multiple of 256
 * bytes. */
static inline PetscErrorCode plimsoll_petsc_create_vec(MPI_Comm comm, const plimsoll_device* device,
                                                       plimsoll_malloc_kind kind, PetscInt local_rows,
                                                       PetscInt rows, Vec* vec);
static inline PetscErrorCode plimsoll_petsc_create_dense(MPI_Comm comm, const plimsoll_device* device,
                                                         plimsoll_malloc_kind kind, PetscInt local_rows,
                                                         PetscInt local_columns, PetscInt rows,
                                                         PetscInt columns, Mat* mat);
#ifdef PETSC_HAVE_CUDA
/* The same in the memory of the CUDA device that PETSc uses, on its budget. GPU-aware MPI takes it. */
static inline PetscErrorCode plimsoll_petsc_create_cuda_vec(MPI_Comm comm, PetscInt local_rows, PetscInt rows,
                                                            Vec* vec);
static inline PetscErrorCode plimsoll_petsc_create_cuda_dense(MPI_Comm comm, PetscInt local_rows,
                                                              PetscInt local_columns, PetscInt rows,
                                                              PetscInt columns, Mat* mat);
#endif

#include <plimsoll/petsc/allocator.h>
#include <plimsoll/petsc/objects.h>
/* NOLINTEND(modernize-*,readability-implicit-bool-conversion) */

#endif
