/* A part of <plimsoll/petsc.h>. Names that end in an underscore are private. */
#ifndef PLIMSOLL_PETSC_OBJECTS_H
#define PLIMSOLL_PETSC_OBJECTS_H

/* NOLINTBEGIN(modernize-*,readability-i*): this is C. */
/* Where an array is to live. */
typedef struct plimsoll_petsc_place_ {
  const plimsoll_device* device;
  plimsoll_malloc_kind kind;
  int is_cuda;
} plimsoll_petsc_place_;

/* From PETSc 3.23 on, a container's destructor gets the address of the pointer. */
#if PETSC_VERSION_GE(3, 23, 0)
static inline PetscErrorCode plimsoll_petsc_drop_(void* slot) {
  void* array = *(void**)slot;
#else
static inline PetscErrorCode plimsoll_petsc_drop_(void* array) {
#endif
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  plimsoll_device* device = NULL;
  plimsoll_status status = plimsoll_find_pointer(array, &info, &device);
  /* Any of PETSc's device contexts, and any stream of the program, may still be at work on a CUDA array. */
  const int is_cuda = !status && info.kind == PLIMSOLL_KIND_SHAREABLE;
  status = is_cuda ? plimsoll_deallocate_after_all(device, array) : plimsoll_free(array);
  plimsoll_device_close(device);
  return PLIMSOLL_PETSC_RAISE_(status);
}

static inline plimsoll_status plimsoll_petsc_take_on_cuda_(int index, size_t bytes, const char* label,
                                                           void** array) {
  const unsigned char zero = 0;
  char name[32];
  plimsoll_device* device = NULL;
  plimsoll_stream* stream = NULL;
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  options.label = label;
  /* GPU-aware MPI hands the array to legacy IPC or to a network card, and those need a plain allocation. */
  options.kind = PLIMSOLL_KIND_SHAREABLE;
  options.alignment = 512;
  options.avoid_stream_waits = 1;
  snprintf(name, sizeof name, "cuda:%d", index);
  plimsoll_status status = plimsoll_device_open(name, NULL, &device);
  /* In a stream of their own the zeros wait for no other work, and then every stream finds them. */
  if (!status) status = plimsoll_stream_create(device, &stream);
  if (!status) status = plimsoll_allocate(device, bytes, stream, &options, array);
  if (!status) status = plimsoll_fill(stream, *array, &zero, 1, bytes);
  if (!status) status = plimsoll_stream_synchronize(stream);
  plimsoll_stream_destroy(stream);
  plimsoll_device_close(device);
  return status;
}

static inline PetscErrorCode plimsoll_petsc_take_(plimsoll_petsc_place_ place, size_t bytes,
                                                  const char* label, void** array) {
#ifdef PETSC_HAVE_CUDA
  if (place.is_cuda) {
    PetscDevice device;
    PetscInt index = 0;
    PetscCall(PetscDeviceCreate(PETSC_DEVICE_CUDA, PETSC_DECIDE, &device));
    PetscCall(PetscDeviceGetDeviceId(device, &index));
    PetscCall(PetscDeviceDestroy(&device));
    return PLIMSOLL_PETSC_RAISE_(plimsoll_petsc_take_on_cuda_((int)index, bytes, label, array));
  }
#endif
  PetscCall(PLIMSOLL_PETSC_RAISE_(plimsoll_malloc_push_kind(place.device, place.kind)));
  const plimsoll_status status = plimsoll_malloc(bytes, 1, label, array);
  plimsoll_malloc_pop_kind();
  return PLIMSOLL_PETSC_RAISE_(status);
}

/* Gives columns of zeros, and the container that frees them. */
static inline PetscErrorCode plimsoll_petsc_columns_(MPI_Comm comm, plimsoll_petsc_place_ place,
                                                     PetscInt rows, PetscInt columns, const char* label,
                                                     PetscScalar** array, PetscContainer* owner) {
  /* Given no array, PETSc would allocate one, so even an empty object has a few bytes. */
  const size_t pitch = plimsoll_petsc_round_((size_t)PetscMax(rows, 1) * sizeof(PetscScalar), 256);
  const size_t count = (size_t)PetscMax(columns, 1);
  const int is_huge = (size_t)rows > SIZE_MAX / 2 / sizeof(PetscScalar) || count > SIZE_MAX / pitch;
  void* memory = NULL;
  const PetscErrorCode own = plimsoll_petsc_take_(place, is_huge ? SIZE_MAX : pitch * count, label, &memory);
  int mine = (int)own;
  int worst = 0;
  PetscCallMPI(MPI_Allreduce(&mine, &worst, 1, MPI_INT, MPI_MAX, comm));
  if (worst != 0) plimsoll_free(memory);
  PetscCall(own);
  PetscCheck(worst == 0, PETSC_COMM_SELF, (PetscErrorCode)worst, "Plimsoll: another rank could not allocate");

  *array = (PetscScalar*)memory;
  PetscCall(PetscContainerCreate(PETSC_COMM_SELF, owner));
  PetscCall(PetscContainerSetPointer(*owner, memory));
#if PETSC_VERSION_GE(3, 23, 0)
  /* The parameter is a void* in some releases and a void** in others. */
  return PetscContainerSetCtxDestroy(*owner, (PetscCtxDestroyFn*)plimsoll_petsc_drop_);
#else
  return PetscContainerSetUserDestroy(*owner, plimsoll_petsc_drop_);
#endif
}

/* Hands the array to `object` if that was created, and otherwise frees it. */
static inline PetscErrorCode plimsoll_petsc_hand_over_(PetscErrorCode created, PetscObject object,
                                                       PetscContainer* owner) {
  if (!created) created = PetscObjectCompose(object, "plimsoll_array", (PetscObject)*owner);
  PetscCall(PetscContainerDestroy(owner));
  return created;
}

static inline PetscErrorCode plimsoll_petsc_split_(MPI_Comm comm, PetscInt* local, PetscInt* global) {
  /* All ranks judge the sums, so that none is left waiting for one that has failed. */
  long long own[2] = {*local < PETSC_DECIDE || *global < PETSC_DECIDE, *local};
  long long sums[2] = {0, 0};
  PetscCallMPI(MPI_Allreduce(own, sums, 2, MPI_LONG_LONG, MPI_SUM, comm));
  PetscCheck(sums[0] == 0, comm, PETSC_ERR_ARG_OUTOFRANGE, "Plimsoll: a size is negative");
  own[0] = *local != PETSC_DECIDE && *global != PETSC_DECIDE && sums[1] != *global;
  PetscCallMPI(MPI_Allreduce(own, sums, 1, MPI_LONG_LONG, MPI_SUM, comm));
  PetscCheck(sums[0] == 0, comm, PETSC_ERR_ARG_SIZ,
             "Plimsoll: the local sizes add up to %lld, and not to each rank's global size", sums[1]);
  return PetscSplitOwnership(comm, local, global);
}

static inline PetscErrorCode plimsoll_petsc_wrap_vec_(MPI_Comm comm, int is_cuda, PetscInt local_rows,
                                                      PetscInt rows, const PetscScalar* array, Vec* vec) {
  int size = 0;
  PetscCallMPI(MPI_Comm_size(comm, &size));
#ifdef PETSC_HAVE_CUDA
  if (is_cuda && size == 1) return VecCreateSeqCUDAWithArray(comm, 1, local_rows, array, vec);
  if (is_cuda) return VecCreateMPICUDAWithArray(comm, 1, local_rows, rows, array, vec);
#endif
  (void)is_cuda;
  if (size == 1) return VecCreateSeqWithArray(comm, 1, local_rows, array, vec);
  return VecCreateMPIWithArray(comm, 1, local_rows, rows, array, vec);
}

static inline PetscErrorCode plimsoll_petsc_vec_(MPI_Comm comm, plimsoll_petsc_place_ place,
                                                 PetscInt local_rows, PetscInt rows, Vec* vec) {
  PetscScalar* array = NULL;
  PetscContainer owner = NULL;
  PetscCheck(vec, PETSC_COMM_SELF, PETSC_ERR_ARG_NULL, "Plimsoll: the argument vec is null");
  *vec = NULL;
  PetscCall(plimsoll_petsc_split_(comm, &local_rows, &rows));
  PetscCall(plimsoll_petsc_columns_(comm, place, local_rows, 1, "Vec", &array, &owner));
  const PetscErrorCode created = plimsoll_petsc_wrap_vec_(comm, place.is_cuda, local_rows, rows, array, vec);
  return plimsoll_petsc_hand_over_(created, (PetscObject)*vec, &owner);
}

static inline PetscErrorCode plimsoll_petsc_wrap_dense_(MPI_Comm comm, int is_cuda, PetscInt local_rows,
                                                        PetscInt local_columns, PetscInt rows,
                                                        PetscInt columns, PetscScalar* array, Mat* mat) {
  const size_t pitch = plimsoll_petsc_round_((size_t)PetscMax(local_rows, 1) * sizeof(PetscScalar), 256);
#ifdef PETSC_HAVE_CUDA
  if (is_cuda) PetscCall(MatCreateDenseCUDA(comm, local_rows, local_columns, rows, columns, array, mat));
#endif
  if (!is_cuda) PetscCall(MatCreateDense(comm, local_rows, local_columns, rows, columns, array, mat));
  return MatDenseSetLDA(*mat, (PetscInt)(pitch / sizeof(PetscScalar)));
}

static inline PetscErrorCode plimsoll_petsc_dense_(MPI_Comm comm, plimsoll_petsc_place_ place,
                                                   PetscInt local_rows, PetscInt local_columns, PetscInt rows,
                                                   PetscInt columns, Mat* mat) {
  PetscScalar* array = NULL;
  PetscContainer owner = NULL;
  PetscCheck(mat, PETSC_COMM_SELF, PETSC_ERR_ARG_NULL, "Plimsoll: the argument mat is null");
  *mat = NULL;
  PetscCall(plimsoll_petsc_split_(comm, &local_rows, &rows));
  PetscCall(plimsoll_petsc_split_(comm, &local_columns, &columns));
  PetscCall(plimsoll_petsc_columns_(comm, place, local_rows, columns, "dense Mat", &array, &owner));
  const PetscErrorCode created =
      plimsoll_petsc_wrap_dense_(comm, place.is_cuda, local_rows, local_columns, rows, columns, array, mat);
  if (created) PetscCall(MatDestroy(mat));
  return plimsoll_petsc_hand_over_(created, (PetscObject)*mat, &owner);
}

static inline PetscErrorCode plimsoll_petsc_create_vec(MPI_Comm comm, const plimsoll_device* device,
                                                       plimsoll_malloc_kind kind, PetscInt local_rows,
                                                       PetscInt rows, Vec* vec) {
  const plimsoll_petsc_place_ place = {device, kind, 0};
  return plimsoll_petsc_vec_(comm, place, local_rows, rows, vec);
}

static inline PetscErrorCode plimsoll_petsc_create_dense(MPI_Comm comm, const plimsoll_device* device,
                                                         plimsoll_malloc_kind kind, PetscInt local_rows,
                                                         PetscInt local_columns, PetscInt rows,
                                                         PetscInt columns, Mat* mat) {
  const plimsoll_petsc_place_ place = {device, kind, 0};
  return plimsoll_petsc_dense_(comm, place, local_rows, local_columns, rows, columns, mat);
}

#ifdef PETSC_HAVE_CUDA
static inline PetscErrorCode plimsoll_petsc_create_cuda_vec(MPI_Comm comm, PetscInt local_rows, PetscInt rows,
                                                            Vec* vec) {
  const plimsoll_petsc_place_ place = {NULL, PLIMSOLL_MALLOC_HOST, 1};
  return plimsoll_petsc_vec_(comm, place, local_rows, rows, vec);
}

static inline PetscErrorCode plimsoll_petsc_create_cuda_dense(MPI_Comm comm, PetscInt local_rows,
                                                              PetscInt local_columns, PetscInt rows,
                                                              PetscInt columns, Mat* mat) {
  const plimsoll_petsc_place_ place = {NULL, PLIMSOLL_MALLOC_HOST, 1};
  return plimsoll_petsc_dense_(comm, place, local_rows, local_columns, rows, columns, mat);
}
#endif
/* NOLINTEND(modernize-*,readability-i*) */

#endif
