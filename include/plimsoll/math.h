/* BLAS, sparse, solver and FFT operations in the C interface (C99). It follows the rules at the top of
 * plimsoll.h. math/description.hpp says what each operation computes and which arguments it takes.
 *
 *   plimsoll_operation* product;
 *   plimsoll_operation_create(device,
 *                             &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_GEMV, .scalar = PLIMSOLL_FLOAT64,
 *                                                   .a = {.rows = m, .columns = n}),
 *                             NULL, &product);
 *   plimsoll_operation_run(product, stream,
 *                          &PLIMSOLL_ARGUMENTS(.alpha = PLIMSOLL_GIVEN(2), .a.values.pointer = a,
 *                                              .x.pointer = x, .y.pointer = y),
 *                          NULL);
 *
 * A member that is zero has its default. No struct has a union or is passed by value, and every enum has the
 * size of an int, so Fortran's iso_c_binding can declare them all: set struct_size with c_sizeof. */
#ifndef PLIMSOLL_MATH_H
#define PLIMSOLL_MATH_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <plimsoll/plimsoll.h>

#ifdef __cplusplus
#define PLIMSOLL_ZEROED(type)          \
  [] {                                 \
    type zeroed{};                     \
    zeroed.struct_size = sizeof(type); \
    return zeroed;                     \
  }()
extern "C" {
#else
#define PLIMSOLL_ZEROED(type) {.struct_size = sizeof(type)}
/* Compound literals with the size filled in. */
#define PLIMSOLL_SIZED(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})
#define PLIMSOLL_DESCRIPTION(...) PLIMSOLL_SIZED(plimsoll_description, __VA_ARGS__)
#define PLIMSOLL_OPERATION_OPTIONS(...) PLIMSOLL_SIZED(plimsoll_operation_options, __VA_ARGS__)
#define PLIMSOLL_ARGUMENTS(...) PLIMSOLL_SIZED(plimsoll_arguments, __VA_ARGS__)
#define PLIMSOLL_WORKSPACE(...) PLIMSOLL_SIZED(plimsoll_workspace, __VA_ARGS__)
/* These initialise the optional values below. */
#define PLIMSOLL_GIVEN(number) {.is_given = 1, .value = (number)}
#define PLIMSOLL_GIVEN_COMPLEX(re, im) {.is_given = 1, .value = (re), .imaginary = (im)}
#endif

typedef struct plimsoll_operation plimsoll_operation;

/* Later releases may add to each list. */
typedef enum plimsoll_operation_kind {
  PLIMSOLL_GEMM = 0,
  PLIMSOLL_GEMV = 1,
  PLIMSOLL_SYMV = 2,
  PLIMSOLL_TRMV = 3,
  PLIMSOLL_TRSV = 4,
  PLIMSOLL_TRSM = 5,
  PLIMSOLL_SYRK = 6,
  PLIMSOLL_AXPY = 7,
  PLIMSOLL_DOT = 8,
  PLIMSOLL_NRM2 = 9,
  PLIMSOLL_GEMV_BATCH = 10,
  PLIMSOLL_SYMV_BATCH = 11,
  PLIMSOLL_LU = 12,
  PLIMSOLL_LU_SOLVE = 13,
  PLIMSOLL_CHOLESKY = 14,
  PLIMSOLL_CHOLESKY_SOLVE = 15,
  PLIMSOLL_SPMV = 16,
  PLIMSOLL_SPTRSV = 17,
  PLIMSOLL_SPTRSM = 18,
  PLIMSOLL_SPMM = 19,
  PLIMSOLL_SPGEMM = 20,
  PLIMSOLL_SPADD = 21,
  PLIMSOLL_SPTRANSPOSE = 22,
  PLIMSOLL_FFT = 23,
  PLIMSOLL_SYMM = 24,
  PLIMSOLL_HEMM = 25,
  PLIMSOLL_COPY = 26,
  PLIMSOLL_SPARSE_TO_DENSE = 27,
  PLIMSOLL_DENSE_TO_SPARSE = 28,
  PLIMSOLL_OPERATION_KIND_MAX_ENUM = 0x7FFFFFFF
} plimsoll_operation_kind;

/* There is no default, since a pointer does not show its type. */
typedef enum plimsoll_scalar {
  PLIMSOLL_FLOAT32 = 1,
  PLIMSOLL_FLOAT64 = 2,
  PLIMSOLL_COMPLEX64 = 3,
  PLIMSOLL_COMPLEX128 = 4,
  PLIMSOLL_SCALAR_MAX_ENUM = 0x7FFFFFFF
} plimsoll_scalar;

typedef enum plimsoll_storage {
  PLIMSOLL_DENSE = 0,
  PLIMSOLL_CSR = 1,
  PLIMSOLL_CSC = 2,
  /* Marks to add to a sparse format, as in PLIMSOLL_CSC | PLIMSOLL_ONE_BASED. math/shapes.hpp explains them.
   */
  PLIMSOLL_ONE_BASED = 0x100,
  PLIMSOLL_UNSORTED = 0x200,
  PLIMSOLL_STORAGE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_storage;

typedef enum plimsoll_index {
  PLIMSOLL_INT32 = 0,
  PLIMSOLL_INT64 = 1,
  PLIMSOLL_INDEX_MAX_ENUM = 0x7FFFFFFF
} plimsoll_index;

typedef enum plimsoll_layout {
  PLIMSOLL_COLUMN_MAJOR = 0,
  PLIMSOLL_ROW_MAJOR = 1,
  PLIMSOLL_LAYOUT_MAX_ENUM = 0x7FFFFFFF
} plimsoll_layout;

typedef enum plimsoll_transpose {
  PLIMSOLL_AS_STORED = 0,
  PLIMSOLL_TRANSPOSED = 1,
  PLIMSOLL_ADJOINT = 2,
  PLIMSOLL_TRANSPOSE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_transpose;

typedef enum plimsoll_structure {
  PLIMSOLL_GENERAL = 0,
  PLIMSOLL_SYMMETRIC = 1,
  PLIMSOLL_HERMITIAN = 2,
  PLIMSOLL_TRIANGULAR = 3,
  PLIMSOLL_UNIT_TRIANGULAR = 4,
  PLIMSOLL_STRUCTURE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_structure;

typedef enum plimsoll_triangle {
  PLIMSOLL_LOWER = 0,
  PLIMSOLL_UPPER = 1,
  PLIMSOLL_TRIANGLE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_triangle;

typedef enum plimsoll_side {
  PLIMSOLL_LEFT = 0,
  PLIMSOLL_RIGHT = 1,
  PLIMSOLL_SIDE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_side;

typedef enum plimsoll_direction {
  PLIMSOLL_FORWARD = 0,
  PLIMSOLL_BACKWARD = 1,
  PLIMSOLL_DIRECTION_MAX_ENUM = 0x7FFFFFFF
} plimsoll_direction;

/* How indices, pivots and diagonals are checked: see Checks in math/operation.hpp. By default a run does not
 * wait for its check. With bad data it fills its output with NaN, and the status comes from the next call
 * that synchronises, opens a buffer on the host, or runs a checked operation on the stream. */
typedef enum plimsoll_checks {
  PLIMSOLL_CHECK_IN_STREAM = 0,
  PLIMSOLL_CHECK_NOTHING = 1,
  PLIMSOLL_CHECK_AT_ONCE = 2,
  /* Other names for the first and the last. */
  PLIMSOLL_CHECK_DIAGONAL = PLIMSOLL_CHECK_IN_STREAM,
  PLIMSOLL_CHECK_INDICES = PLIMSOLL_CHECK_AT_ONCE,
  PLIMSOLL_CHECKS_MAX_ENUM = 0x7FFFFFFF
} plimsoll_checks;

/* The structs without a struct_size never grow.
 *
 * These three are for values whose default is not zero. A value without `is_given` is an error. */
typedef struct plimsoll_optional_number {
  int is_given;
  double value;
  double imaginary;
} plimsoll_optional_number;
typedef struct plimsoll_optional_count {
  int is_given;
  int64_t value;
} plimsoll_optional_count;
typedef struct plimsoll_optional_size {
  int is_given;
  size_t value;
} plimsoll_optional_size;

/* A matrix as it is stored, and how it is to be read. */
typedef struct plimsoll_matrix {
  int64_t rows;
  int64_t columns;
  /* Dense. Zero means without a gap. */
  int64_t leading;
  /* Sparse. */
  int64_t nonzeros;
  plimsoll_storage storage;
  plimsoll_layout layout;
  plimsoll_index index;
  plimsoll_transpose transpose;
  plimsoll_structure structure;
  plimsoll_triangle triangle;
} plimsoll_matrix;

/* The offsets are in elements. Without one, an array follows that of the item before. */
typedef struct plimsoll_batch_item {
  plimsoll_matrix a;
  plimsoll_optional_count a_offset;
  plimsoll_optional_count x_offset;
  plimsoll_optional_count y_offset;
} plimsoll_batch_item;

/* In elements. Zeros mean rows without gaps, the last dimension fastest. */
typedef struct plimsoll_fft_strides {
  int64_t dimensions[3];
  int64_t batch;
} plimsoll_fft_strides;

typedef struct plimsoll_transform {
  /* One to three, followed by zeros. */
  int64_t lengths[3];
  /* Both are 1 unless given. */
  plimsoll_optional_count batch;
  plimsoll_optional_number scale;
  plimsoll_direction direction;
  int in_place;
  plimsoll_fft_strides input;
  plimsoll_fft_strides output;
} plimsoll_transform;

/* Nothing of it is needed after the call that takes it. */
typedef struct plimsoll_description {
  size_t struct_size;
  plimsoll_operation_kind kind;
  plimsoll_scalar scalar;
  plimsoll_matrix a;
  plimsoll_matrix b;
  plimsoll_matrix c;
  /* Of the vectors of axpy, dot and nrm2. */
  int64_t size;
  /* Zero for the default of 1. */
  int64_t x_stride;
  int64_t y_stride;
  plimsoll_side side;
  int conjugates_x;
  const plimsoll_batch_item* batch;
  size_t batch_count;
  plimsoll_transform fft;
} plimsoll_description;
#define PLIMSOLL_DESCRIPTION_INIT PLIMSOLL_ZEROED(plimsoll_description)

typedef struct plimsoll_operation_options {
  size_t struct_size;
  /* The most scratch and state together, and the most state. */
  plimsoll_optional_size limit_bytes;
  plimsoll_optional_size state_limit_bytes;
  /* In place of the fastest that fits. */
  const char* algorithm;
  const char* label;
  plimsoll_checks checks;
  int use_once;
  /* Later runs of spgemm find the columns of c as the first left them. A size_t leaves no padding. */
  size_t reuses_columns;
  /* A promise that a matrix which a run finds at the addresses of the run before is unchanged, unless
   * plimsoll_operation_values_changed or plimsoll_operation_drop_state has been called. Without it, only
   * buffers keep their state and their check from run to run. */
  size_t assumes_unchanged;
} plimsoll_operation_options;
#define PLIMSOLL_OPERATION_OPTIONS_INIT PLIMSOLL_ZEROED(plimsoll_operation_options)

typedef struct plimsoll_needs {
  size_t struct_size;
  /* Lives as long as the process. */
  const char* algorithm;
  size_t scratch_bytes;
  size_t state_bytes;
  size_t alignment;
  /* On the budget already. */
  size_t vendor_bytes;
} plimsoll_needs;
#define PLIMSOLL_NEEDS_INIT PLIMSOLL_ZEROED(plimsoll_needs)

/* Anyone's pointer that the device can use, or a buffer, which is brought there. Outputs are written through
 * it. */
typedef struct plimsoll_operand {
  const void* pointer;
  /* Of the pointer's array, to have it checked. Zero if unknown. */
  size_t bytes;
  const plimsoll_buffer* buffer;
} plimsoll_operand;

/* A dense matrix has only values. CSC has the offsets of its columns first, and then the indices of rows. */
typedef struct plimsoll_matrix_operand {
  plimsoll_operand row_offsets;
  plimsoll_operand columns;
  plimsoll_operand values;
} plimsoll_matrix_operand;

typedef struct plimsoll_arguments {
  size_t struct_size;
  /* Unless given, alpha is 1 and beta is 0, or 1 for spadd. */
  plimsoll_optional_number alpha;
  plimsoll_optional_number beta;
  plimsoll_matrix_operand a;
  plimsoll_matrix_operand b;
  plimsoll_matrix_operand c;
  plimsoll_operand x;
  plimsoll_operand y;
  plimsoll_operand pivots;
  plimsoll_operand result;
} plimsoll_arguments;
#define PLIMSOLL_ARGUMENTS_INIT PLIMSOLL_ZEROED(plimsoll_arguments)

/* A part that has neither pointer nor bytes comes from the heap. */
typedef struct plimsoll_workspace {
  size_t struct_size;
  void* scratch;
  size_t scratch_bytes;
  void* state;
  size_t state_bytes;
} plimsoll_workspace;
#define PLIMSOLL_WORKSPACE_INIT PLIMSOLL_ZEROED(plimsoll_workspace)

typedef struct plimsoll_headroom {
  size_t struct_size;
  size_t peak_bytes;
  size_t kept_bytes;
} plimsoll_headroom;
#define PLIMSOLL_HEADROOM_INIT PLIMSOLL_ZEROED(plimsoll_headroom)

/* Such as "gemm". Null for a kind that this release lacks. */
PLIMSOLL_API const char* plimsoll_operation_kind_name(plimsoll_operation_kind kind);

/* Options may be null. PLIMSOLL_OUT_OF_MEMORY if no algorithm is within their limits. The operation may
 * outlive the device's handle. */
PLIMSOLL_API plimsoll_status plimsoll_operation_create(const plimsoll_device* device,
                                                       const plimsoll_description* description,
                                                       const plimsoll_operation_options* options,
                                                       plimsoll_operation** operation);
/* It may wait for the operation's runs. */
PLIMSOLL_API void plimsoll_operation_destroy(plimsoll_operation* operation);

/* Of the chosen algorithm. */
PLIMSOLL_API plimsoll_status plimsoll_operation_get_needs(const plimsoll_operation* operation,
                                                          plimsoll_needs* needs);
/* All that it could use, whatever the limits. Index zero is the fastest. */
PLIMSOLL_API plimsoll_status plimsoll_operation_get_algorithm_count(const plimsoll_operation* operation,
                                                                    size_t* count);
PLIMSOLL_API plimsoll_status plimsoll_operation_get_algorithm(const plimsoll_operation* operation,
                                                              size_t index, plimsoll_needs* needs);
/* Chooses again, and drops the state. Options may be null. */
PLIMSOLL_API plimsoll_status plimsoll_operation_choose(plimsoll_operation* operation,
                                                       const plimsoll_operation_options* options);

/* Queues the operation. The workspace may be null. */
PLIMSOLL_API plimsoll_status plimsoll_operation_run(plimsoll_operation* operation,
                                                    const plimsoll_stream* stream,
                                                    const plimsoll_arguments* arguments,
                                                    const plimsoll_workspace* workspace);

/* The stages of spgemm, spadd and dense_to_sparse: a bound from the dimensions; an optional look at the data,
 * which may add algorithms; and the count, which must come before a run. It takes the row offsets of c, and
 * the same workspace as the run. The last two wait. */
PLIMSOLL_API plimsoll_status plimsoll_operation_get_most_nonzeros(const plimsoll_operation* operation,
                                                                  int64_t* nonzeros);
PLIMSOLL_API plimsoll_status plimsoll_operation_inspect(plimsoll_operation* operation,
                                                        const plimsoll_stream* stream,
                                                        const plimsoll_arguments* arguments);
PLIMSOLL_API plimsoll_status plimsoll_operation_count(plimsoll_operation* operation,
                                                      const plimsoll_stream* stream,
                                                      const plimsoll_arguments* arguments,
                                                      const plimsoll_workspace* workspace, int64_t* nonzeros);

/* The state that it keeps now. */
PLIMSOLL_API plimsoll_status plimsoll_operation_get_state_bytes(const plimsoll_operation* operation,
                                                                size_t* bytes);
/* For assumes_unchanged: the values of a or b have changed, and their patterns have not. */
PLIMSOLL_API plimsoll_status plimsoll_operation_values_changed(plimsoll_operation* operation);
PLIMSOLL_API plimsoll_status plimsoll_operation_drop_state(plimsoll_operation* operation);

/* Makes the handles and loads the kernels for operations like these, or with a count of zero for all, and
 * waits. */
PLIMSOLL_API plimsoll_status plimsoll_warm_up(const plimsoll_device* device, const plimsoll_stream* stream,
                                              const plimsoll_description* const* like, size_t count);
/* Gives the vendors' shared handles back, once the operations that use them are gone. */
PLIMSOLL_API plimsoll_status plimsoll_release_handles(const plimsoll_device* device);
/* Runs `call`, waits for the stream, and keeps as much of the budget under `name` as was taken behind
 * Plimsoll's back, until `hold` is released. `headroom` may be null. Where that cannot be measured, it runs
 * nothing and returns PLIMSOLL_UNSUPPORTED. */
PLIMSOLL_API plimsoll_status plimsoll_keep_headroom(const plimsoll_device* device,
                                                    const plimsoll_stream* stream, const char* name,
                                                    plimsoll_task call, void* user_data,
                                                    plimsoll_headroom* headroom, plimsoll_hold** hold);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
