/* A part of <plimsoll/petsc.h>. Names that end in an underscore are private. */
#ifndef PLIMSOLL_PETSC_ALLOCATOR_H
#define PLIMSOLL_PETSC_ALLOCATOR_H

/* NOLINTBEGIN(modernize-*,readability-i*): this is C. */
#define PLIMSOLL_PETSC_SUCCESS_ ((PetscErrorCode)0)

static inline PetscErrorCode plimsoll_petsc_raise_(plimsoll_status status, int line, const char* function,
                                                   const char* file) {
  if (status == PLIMSOLL_SUCCESS) return PLIMSOLL_PETSC_SUCCESS_;
  /* For PETSC_ERR_MEM, PETSc's handler prints its own figures and may leave the message out. */
  if (status == PLIMSOLL_OUT_OF_MEMORY) (void)(*PetscErrorPrintf)("Plimsoll: %s\n", plimsoll_last_error());
  return PetscError(PETSC_COMM_SELF, line, function, file,
                    status == PLIMSOLL_OUT_OF_MEMORY ? PETSC_ERR_MEM : PETSC_ERR_LIB, PETSC_ERROR_INITIAL,
                    "Plimsoll: %s",
                    status == PLIMSOLL_OUT_OF_MEMORY ? "out of memory" : plimsoll_last_error());
}
#define PLIMSOLL_PETSC_RAISE_(status) plimsoll_petsc_raise_((status), __LINE__, __func__, __FILE__)

/* plimsoll_malloc aligns a block to what divides its size. */
static inline size_t plimsoll_petsc_round_(size_t bytes, size_t unit) {
  return bytes > SIZE_MAX - unit ? bytes : (bytes + unit - 1) / unit * unit;
}

/* VecMDot takes arrays that are at most 64 scalars apart for one matrix, and then rounds differently. The gap
 * keeps that from happening by chance, and arrays of equal size out of each other's sets in the caches. */
static inline size_t plimsoll_petsc_padded_(size_t bytes) {
  if (bytes >= 4096 && bytes < SIZE_MAX / 2) bytes += 65 * sizeof(PetscScalar);
  return PETSC_MEMALIGN > 16 ? plimsoll_petsc_round_(bytes, PETSC_MEMALIGN) : bytes;
}

/* The hooks report their own line, and PetscCall adds the caller's. To keep that for an error would cost
 * every call three registers. */
static inline PetscErrorCode plimsoll_petsc_malloc_(size_t bytes, PetscBool clear, PETSC_UNUSED int line,
                                                    const char function[], PETSC_UNUSED const char file[],
                                                    void** pointer) {
  return PLIMSOLL_PETSC_RAISE_(plimsoll_malloc(plimsoll_petsc_padded_(bytes), (int)clear, function, pointer));
}

static inline PetscErrorCode plimsoll_petsc_realloc_(size_t bytes, PETSC_UNUSED int line,
                                                     const char function[], PETSC_UNUSED const char file[],
                                                     void** pointer) {
  return PLIMSOLL_PETSC_RAISE_(plimsoll_realloc(plimsoll_petsc_padded_(bytes), function, pointer));
}

static inline PetscErrorCode plimsoll_petsc_free_(void* pointer, PETSC_UNUSED int line,
                                                  PETSC_UNUSED const char function[],
                                                  PETSC_UNUSED const char file[]) {
  return PLIMSOLL_PETSC_RAISE_(plimsoll_free(pointer));
}

static inline int plimsoll_petsc_selects_own_allocator_(const char* name, const char* value) {
  static const char* const names[] = {
#ifdef PETSC_USE_DEBUG
      "malloc_test",
#endif
      "malloc_debug", "malloc_dump", "malloc_view", "log_view_memory", "malloc_hbw"};
  static const char* const negatives[] = {"0", "no", "off", "false"};
  PetscBool is_equal = PETSC_FALSE;
  for (size_t i = 0; value && !is_equal && i < sizeof negatives / sizeof *negatives; ++i)
    (void)PetscStrcasecmp(value, negatives[i], &is_equal);
  if (is_equal) return 0;
  for (size_t i = 0; !is_equal && i < sizeof names / sizeof *names; ++i)
    (void)PetscStrcasecmp(name + (name[0] == '-'), names[i], &is_equal);
  return (int)is_equal;
}

/* Sees the options of the command line, the environment and files, as PetscInitialize reads them. */
static inline PetscErrorCode plimsoll_petsc_watch_(const char name[], const char value[],
#if PETSC_VERSION_GE(3, 19, 0)
                                                   PETSC_UNUSED PetscOptionSource source,
#endif
                                                   PETSC_UNUSED void* context) {
  int has_mpi = 0;
  int rank = 0;
  if (PetscInitializeCalled || !plimsoll_petsc_selects_own_allocator_(name, value))
    return PLIMSOLL_PETSC_SUCCESS_;
  if (MPI_Initialized(&has_mpi) == MPI_SUCCESS && has_mpi) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    fprintf(
        stderr,
        "plimsoll: -%s gives PetscMalloc back to PETSc, so it has no kind and no budget. Leave the option "
        "out; PLIMSOLL_DEBUG=1 finds overruns and leaks.\n",
        name + (name[0] == '-'));
  }
  return PLIMSOLL_PETSC_SUCCESS_;
}

static inline PetscErrorCode plimsoll_petsc_install(const plimsoll_device* device,
                                                    plimsoll_malloc_kind kind) {
  PetscCheck(!PetscInitializeCalled, PETSC_COMM_SELF, PETSC_ERR_ORDER,
             "Plimsoll: call plimsoll_petsc_install before PetscInitialize. PETSc keeps its own allocator");
  PetscCall(PLIMSOLL_PETSC_RAISE_(plimsoll_malloc_set_kind(device, kind)));
  if (PetscTrMalloc == plimsoll_petsc_malloc_) return PLIMSOLL_PETSC_SUCCESS_;
  /* This fails if the program has set another allocator. If it stayed in force, -malloc_debug and its kin
   * would make PetscInitialize fail, without saying why. */
  PetscCall(PetscMallocSet(plimsoll_petsc_malloc_, plimsoll_petsc_free_, plimsoll_petsc_realloc_));
  PetscCall(PetscMallocClear());
  PetscTrMalloc = plimsoll_petsc_malloc_;
  PetscTrFree = plimsoll_petsc_free_;
  PetscTrRealloc = plimsoll_petsc_realloc_;

  PetscCall(PetscOptionsCreateDefault());
#ifdef PETSC_USE_DEBUG
  PetscCall(PetscOptionsSetValue(NULL, "-malloc_debug", "0")); /* It is on by default in these builds. */
#endif
  return PetscOptionsMonitorSet(plimsoll_petsc_watch_, NULL, NULL);
}

static inline PetscErrorCode plimsoll_petsc_push_kind(const plimsoll_device* device,
                                                      plimsoll_malloc_kind kind) {
  /* The hooks have another address in each source file, so they are known by what they return. */
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  void* probe = NULL;
  PetscCall(PetscMalloc(1, &probe));
  const plimsoll_status found = plimsoll_find_pointer(probe, &info, NULL);
  PetscCall(PetscFree(probe));
  PetscCheck(
      found == PLIMSOLL_SUCCESS, PETSC_COMM_SELF, PETSC_ERR_ORDER,
      "Plimsoll is not PETSc's allocator: call plimsoll_petsc_install before PetscInitialize, and leave "
      "out -malloc_debug, -malloc_dump, -malloc_view, -malloc_test and -log_view_memory");
  return PLIMSOLL_PETSC_RAISE_(plimsoll_malloc_push_kind(device, kind));
}

static inline PetscErrorCode plimsoll_petsc_pop_kind(void) {
  return PLIMSOLL_PETSC_RAISE_(plimsoll_malloc_pop_kind());
}
/* NOLINTEND(modernize-*,readability-i*) */

#endif
