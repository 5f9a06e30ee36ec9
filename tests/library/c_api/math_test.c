/* Math through the C interface, compiled as C99, on the host device. Its operations reach ordinary memory. */

#include <malloc.h>
#include <plimsoll/math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

#define REFUSED(call, status, text) \
  EXPECT((call) == (status) && strstr(plimsoll_last_error(), (text)) != NULL)
#define INVALID(call, text) REFUSED(call, PLIMSOLL_INVALID_ARGUMENT, text)
#define HOLDS(array, ...)                                \
  EXPECT(is_near((array), (const double[]){__VA_ARGS__}, \
                 sizeof((const double[]){__VA_ARGS__}) / sizeof(double)))

static plimsoll_device* device;
static plimsoll_stream* stream;

/* 2 0 0
 * 1 4 0
 * 0 3 5 */
static const int32_t offsets[] = {0, 1, 3, 5};
static const int32_t columns[] = {0, 0, 1, 1, 2};
static const double values[] = {2, 1, 4, 3, 5};
static const plimsoll_matrix sparse = {.storage = PLIMSOLL_CSR, .rows = 3, .columns = 3, .nonzeros = 5};
static const plimsoll_matrix_operand sparse_arrays = {
    .row_offsets.pointer = offsets, .columns.pointer = columns, .values.pointer = values};

static int is_near(const double* found, const double* expected, size_t count) {
  OK(plimsoll_stream_synchronize(stream));
  for (size_t i = 0; i < count; ++i) {
    if (!(found[i] - expected[i] < 1e-12 && expected[i] - found[i] < 1e-12)) return 0;
  }
  return 1;
}

static plimsoll_operation* make(const plimsoll_description* description) {
  plimsoll_operation* operation = NULL;
  OK(plimsoll_operation_create(device, description, NULL, &operation));
  return operation;
}

static plimsoll_status run_once(const plimsoll_description* description,
                                const plimsoll_arguments* arguments) {
  plimsoll_operation* operation = make(description);
  const plimsoll_status status = plimsoll_operation_run(operation, stream, arguments, NULL);
  plimsoll_operation_destroy(operation);
  return status;
}

static plimsoll_statistics statistics(void) {
  plimsoll_statistics result = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(device, &result));
  return result;
}

static void test_dense(void) {
  const double a[] = {1, 2, 99, 3, 4, 99};
  const double b[] = {5, 6, 7, 8};
  double c[] = {1, 1, 1, 1};
  OK(run_once(
      &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_GEMM, .scalar = PLIMSOLL_FLOAT64,
                            .a = {.rows = 2, .columns = 2, .leading = 3, .transpose = PLIMSOLL_TRANSPOSED},
                            .b = {.rows = 2, .columns = 2, .layout = PLIMSOLL_ROW_MAJOR},
                            .c = {.rows = 2, .columns = 2}),
      &PLIMSOLL_ARGUMENTS(.alpha = PLIMSOLL_GIVEN(2), .beta = PLIMSOLL_GIVEN(-1), .a.values.pointer = a,
                          .b.values.pointer = b, .c.values.pointer = c)));
  HOLDS(c, 37, 85, 43, 99);

  const plimsoll_description axpy =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_AXPY, .scalar = PLIMSOLL_FLOAT64, .size = 2, .y_stride = 2);
  OK(run_once(&axpy, &PLIMSOLL_ARGUMENTS(.alpha = PLIMSOLL_GIVEN(0), .x.pointer = b, .y.pointer = c)));
  OK(run_once(&axpy, &PLIMSOLL_ARGUMENTS(.x.pointer = b, .y.pointer = c)));
  HOLDS(c, 42, 85, 49, 99);

  const plimsoll_batch_item items[] = {
      {.a = {.rows = 1, .columns = 2}},
      {.a = {.rows = 2, .columns = 1}, .a_offset = PLIMSOLL_GIVEN(3), .x_offset = PLIMSOLL_GIVEN(0)}};
  OK(run_once(&PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_GEMV_BATCH, .scalar = PLIMSOLL_FLOAT64, .batch = items,
                                    .batch_count = 2),
              &PLIMSOLL_ARGUMENTS(.a.values.pointer = a, .x.pointer = b, .y.pointer = c)));
  HOLDS(c, 17, 15, 20, 99);
}

static void test_complex_numbers(void) {
  const double start[] = {1, 2, 3, 4, 0, 0};
  double* x = NULL;
  OK(plimsoll_allocate(device, sizeof start, stream, NULL, (void**)&x));
  OK(plimsoll_copy(stream, x, start, sizeof start));
  OK(run_once(
      &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_AXPY, .scalar = PLIMSOLL_COMPLEX128, .size = 1),
      &PLIMSOLL_ARGUMENTS(.alpha = PLIMSOLL_GIVEN_COMPLEX(0, 1), .x.pointer = x, .y.pointer = x + 2)));
  OK(run_once(&PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_DOT, .scalar = PLIMSOLL_COMPLEX128, .size = 1,
                                    .conjugates_x = 1),
              &PLIMSOLL_ARGUMENTS(.x.pointer = x, .y.pointer = x + 2, .result.pointer = x + 4)));
  HOLDS(x, 1, 2, 1, 5, 11, 3);

  const double signals[] = {1, 2, 3, 4};
  OK(run_once(&PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_FFT, .scalar = PLIMSOLL_FLOAT64,
                                    .fft = {.lengths = {4}, .scale = PLIMSOLL_GIVEN(0.5)}),
              &PLIMSOLL_ARGUMENTS(.x.pointer = signals, .y.pointer = x)));
  HOLDS(x, 5, 0, -1, 1, -1, 0);
  double back[4];
  OK(run_once(&PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_FFT, .scalar = PLIMSOLL_FLOAT64,
                                    .fft = {.lengths = {4}, .direction = PLIMSOLL_BACKWARD}),
              &PLIMSOLL_ARGUMENTS(.x.pointer = x, .y.pointer = back)));
  HOLDS(back, 2, 4, 6, 8);
  OK(plimsoll_free(x));
}

static void test_formats(void) {
  /* The transpose of the triangle above, as Fortran has it in CSC, with each column backwards. */
  const int32_t starts[] = {1, 2, 4, 6};
  const int32_t rows[] = {1, 2, 1, 3, 2};
  const double entries[] = {2, 4, 1, 5, 3};
  const plimsoll_matrix_operand arrays = {
      .row_offsets.pointer = starts, .columns.pointer = rows, .values.pointer = entries};
  const plimsoll_matrix fortran = {
      .storage = PLIMSOLL_CSC | PLIMSOLL_ONE_BASED, .rows = 3, .columns = 3, .nonzeros = 5};
  const plimsoll_matrix square = {.rows = 3, .columns = 3};
  const plimsoll_matrix column = {.rows = 3, .columns = 1};
  plimsoll_description description =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPARSE_TO_DENSE, .scalar = PLIMSOLL_FLOAT64, .a = fortran,
                           .c = square);
  double upper[9];
  OK(run_once(&description, &PLIMSOLL_ARGUMENTS(.a = arrays, .c.values.pointer = upper)));
  HOLDS(upper, 2, 0, 0, 1, 4, 0, 0, 3, 5);

  description.kind = PLIMSOLL_SPTRSM;
  description.a.structure = PLIMSOLL_TRIANGULAR;
  description.a.triangle = PLIMSOLL_UPPER;
  description.b = description.c = column;
  double x[] = {4, 17, 15};
  OK(run_once(&description, &PLIMSOLL_ARGUMENTS(.a = arrays, .b.values.pointer = x, .c.values.pointer = x)));
  HOLDS(x, 1, 2, 3);

  description.kind = PLIMSOLL_SYMM;
  description.a =
      (plimsoll_matrix){.rows = 3, .columns = 3, .structure = PLIMSOLL_SYMMETRIC, .triangle = PLIMSOLL_UPPER};
  double y[3];
  OK(run_once(&description,
              &PLIMSOLL_ARGUMENTS(.a.values.pointer = upper, .b.values.pointer = x, .c.values.pointer = y)));
  HOLDS(y, 4, 18, 21);

  description =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_COPY, .scalar = PLIMSOLL_FLOAT64, .a = square, .c = square);
  description.a.transpose = PLIMSOLL_TRANSPOSED;
  double lower[9];
  OK(run_once(&description, &PLIMSOLL_ARGUMENTS(.a.values.pointer = upper, .c.values.pointer = lower)));
  HOLDS(lower, 2, 1, 0, 0, 4, 3, 0, 0, 5);

  plimsoll_operation* compress =
      make(&PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_DENSE_TO_SPARSE, .scalar = PLIMSOLL_FLOAT64, .a = square,
                                 .c = sparse));
  int32_t c_offsets[4];
  int32_t c_columns[5];
  double c_values[5];
  const plimsoll_arguments arguments =
      PLIMSOLL_ARGUMENTS(.a.values.pointer = lower, .c.row_offsets.pointer = c_offsets,
                         .c.columns.pointer = c_columns, .c.values.pointer = c_values);
  int64_t nonzeros = 0;
  OK(plimsoll_operation_count(compress, stream, &arguments, NULL, &nonzeros));
  EXPECT(nonzeros == 5);
  OK(plimsoll_operation_run(compress, stream, &arguments, NULL));
  HOLDS(c_values, 2, 1, 4, 3, 5);
  EXPECT(memcmp(c_offsets, offsets, sizeof offsets) == 0 && memcmp(c_columns, columns, sizeof columns) == 0);
  plimsoll_operation_destroy(compress);

  description.a.storage = (plimsoll_storage)3;
  INVALID(plimsoll_operation_create(device, &description, NULL, &compress), "there is no storage 3");
}

static void test_buffers_and_the_default_stream(void) {
  double a[] = {0, 2, 1, 1};
  double b[] = {3, 7};
  int64_t pivots[2];
  plimsoll_buffer* factors = NULL;
  plimsoll_buffer* solution = NULL;
  OK(plimsoll_buffer_copy_of(a, sizeof a, NULL, &factors));
  OK(plimsoll_buffer_borrow_with_write_back(b, sizeof b, NULL, &solution));
  plimsoll_description description =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_LU, .scalar = PLIMSOLL_FLOAT64, .a = {.rows = 2, .columns = 2});
  plimsoll_arguments arguments = PLIMSOLL_ARGUMENTS(.a.values.buffer = factors, .pivots.pointer = pivots);
  OK(run_once(&description, &arguments));
  OK(plimsoll_stream_synchronize(stream));
  EXPECT(pivots[0] == 2);

  description.kind = PLIMSOLL_LU_SOLVE;
  description.b = (plimsoll_matrix){.rows = 2, .columns = 1};
  arguments.b.values.buffer = solution;
  plimsoll_operation* solve = make(&description);
  OK(plimsoll_operation_run(solve, NULL, &arguments, NULL));
  OK(plimsoll_buffer_write_back(solution));
  HOLDS(b, 2, 3);

  description.b.columns = 2;
  INVALID(run_once(&description, &arguments), "b has 16 bytes, and needs 32");
  arguments.b.values.pointer = b;
  INVALID(plimsoll_operation_run(solve, NULL, &arguments, NULL), "both a pointer and a buffer");
  plimsoll_operation_destroy(solve);
  plimsoll_buffer_destroy(factors);
  plimsoll_buffer_destroy(solution);
}

static void test_algorithms_and_state(void) {
  plimsoll_description description =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPMV, .scalar = PLIMSOLL_FLOAT64, .a = sparse);
  description.a.transpose = PLIMSOLL_TRANSPOSED;
  plimsoll_operation* product = make(&description);
  const double x[] = {1, 10, 100};
  double y[3];
  double changing[5];
  plimsoll_arguments arguments = PLIMSOLL_ARGUMENTS(.a = sparse_arrays, .x.pointer = x, .y.pointer = y);
  arguments.a.values.pointer = changing;

  size_t count = 0;
  size_t with_state = 0;
  plimsoll_needs needs = PLIMSOLL_NEEDS_INIT;
  OK(plimsoll_operation_get_algorithm_count(product, &count));
  for (size_t index = 0; index < count; ++index) {
    OK(plimsoll_operation_get_algorithm(product, index, &needs));
    OK(plimsoll_operation_choose(
        product, &PLIMSOLL_OPERATION_OPTIONS(.algorithm = needs.algorithm, .assumes_unchanged = 1)));
    plimsoll_workspace workspace =
        PLIMSOLL_WORKSPACE(.scratch_bytes = needs.scratch_bytes, .state_bytes = needs.state_bytes);
    OK(plimsoll_allocate(device, needs.scratch_bytes, stream, NULL, &workspace.scratch));
    OK(plimsoll_allocate(device, needs.state_bytes, stream, NULL, &workspace.state));
    OK(plimsoll_reset_peaks(device));
    memcpy(changing, values, sizeof values);
    OK(plimsoll_operation_run(product, stream, &arguments, &workspace));
    HOLDS(y, 12, 340, 500);
    changing[4] = 6;
    OK(plimsoll_operation_values_changed(product));
    OK(plimsoll_operation_run(product, stream, &arguments, &workspace));
    HOLDS(y, 12, 340, 600);
    changing[4] = 7;
    OK(plimsoll_operation_run(product, stream, &arguments, &workspace));
    HOLDS(y, 12, 340, needs.state_bytes != 0 ? 600 : 700);
    EXPECT(statistics().peak_live_bytes == needs.scratch_bytes + needs.state_bytes);

    size_t state_bytes = 1;
    OK(plimsoll_operation_get_state_bytes(product, &state_bytes));
    EXPECT(state_bytes == needs.state_bytes);
    if (state_bytes != 0) {
      ++with_state;
      --workspace.state_bytes;
      INVALID(plimsoll_operation_run(product, stream, &arguments, &workspace), "the state has");
      REFUSED(
          plimsoll_operation_choose(product, &PLIMSOLL_OPERATION_OPTIONS(.algorithm = needs.algorithm,
                                                                         .limit_bytes = PLIMSOLL_GIVEN(0))),
          PLIMSOLL_OUT_OF_MEMORY, "limit of 0 bytes");
    }
    OK(plimsoll_operation_drop_state(product));
    OK(plimsoll_operation_get_state_bytes(product, &state_bytes));
    EXPECT(state_bytes == 0);
    OK(plimsoll_deallocate(device, workspace.scratch, stream));
    OK(plimsoll_deallocate(device, workspace.state, stream));
  }
  EXPECT(with_state != 0);
  OK(plimsoll_operation_choose(product, NULL));
  for (int last = 1; last < 3; ++last) {
    changing[4] = last;
    OK(plimsoll_operation_run(product, stream, &arguments, NULL));
    HOLDS(y, 12, 340, 100.0 * last);
  }
  arguments.a.columns.pointer = (const int32_t[]){1, 1, 2, 2, 3};
  OK(plimsoll_operation_run(product, stream, &arguments, NULL));
  INVALID(plimsoll_stream_synchronize(stream), "a.columns[4], in row 2, is 3");
  INVALID(plimsoll_operation_get_algorithm(product, count, &needs), "there is no algorithm");
  OK(plimsoll_operation_choose(product, &PLIMSOLL_OPERATION_OPTIONS(.state_limit_bytes = PLIMSOLL_GIVEN(0))));
  OK(plimsoll_operation_get_needs(product, &needs));
  EXPECT(needs.state_bytes == 0 && needs.alignment == 256);
  plimsoll_operation_destroy(product);
}

static void test_stages(void) {
  plimsoll_operation* square = make(
      &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPGEMM, .scalar = PLIMSOLL_FLOAT64, .a = sparse, .b = sparse));
  int32_t c_offsets[4];
  int32_t c_columns[6];
  double c_values[6];
  int64_t nonzeros = 0;
  plimsoll_arguments arguments =
      PLIMSOLL_ARGUMENTS(.a = sparse_arrays, .b = sparse_arrays, .c.row_offsets.pointer = c_offsets);
  OK(plimsoll_operation_get_most_nonzeros(square, &nonzeros));
  EXPECT(nonzeros == 9);
  INVALID(plimsoll_operation_run(square, stream, &arguments, NULL), "count must come before run");
  OK(plimsoll_operation_inspect(square, stream, &arguments));
  OK(plimsoll_operation_count(square, stream, &arguments, NULL, &nonzeros));
  EXPECT(nonzeros == 6);
  arguments.c.columns.pointer = c_columns;
  arguments.c.values = (plimsoll_operand){.pointer = c_values, .bytes = sizeof c_values};
  OK(plimsoll_operation_run(square, stream, &arguments, NULL));
  HOLDS(c_values, 4, 6, 16, 3, 27, 25);
  EXPECT(memcmp(c_offsets, (int32_t[]){0, 1, 3, 6}, sizeof c_offsets) == 0);
  EXPECT(memcmp(c_columns, (int32_t[]){0, 0, 1, 0, 1, 2}, sizeof c_columns) == 0);
  plimsoll_operation_destroy(square);
}

static void test_checks(void) {
  plimsoll_description description =
      PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPTRSV, .scalar = PLIMSOLL_FLOAT64, .a = sparse);
  description.a.structure = PLIMSOLL_TRIANGULAR;
  const double x[] = {2, 9, 21};
  double y[3];
  plimsoll_arguments arguments = PLIMSOLL_ARGUMENTS(.a = sparse_arrays, .x.pointer = x, .y.pointer = y);
  plimsoll_operation* solve = make(&description);
  OK(plimsoll_operation_run(solve, stream, &arguments, NULL));
  HOLDS(y, 1, 2, 3);

  arguments.a.values.pointer = (const double[]){2, 1, 0, 3, 5};
  REFUSED(plimsoll_operation_run(solve, stream, &arguments, NULL), PLIMSOLL_SINGULAR, "row 1");
  HOLDS(y, 1, 2, 3);
  OK(plimsoll_operation_choose(solve, &PLIMSOLL_OPERATION_OPTIONS(.checks = PLIMSOLL_CHECK_NOTHING)));
  OK(plimsoll_operation_run(solve, stream, &arguments, NULL));
  OK(plimsoll_stream_synchronize(stream));
  arguments.a.values.pointer = values;
  arguments.a.columns.pointer = (const int32_t[]){0, 0, 1, 1, 7};
  OK(plimsoll_operation_choose(solve, &PLIMSOLL_OPERATION_OPTIONS(.checks = PLIMSOLL_CHECK_AT_ONCE)));
  INVALID(plimsoll_operation_run(solve, stream, &arguments, NULL), "7");
  plimsoll_operation_destroy(solve);
}

static void test_bad_and_older_structs(void) {
  plimsoll_operation* operation = NULL;
  plimsoll_description description = PLIMSOLL_DESCRIPTION_INIT;
  INVALID(plimsoll_operation_create(device, NULL, NULL, &operation), "description is null");
  INVALID(plimsoll_operation_create(device, &description, NULL, &operation), "the scalar is 0");
  description.scalar = PLIMSOLL_FLOAT32;
  description.kind = (plimsoll_operation_kind)256;
  INVALID(plimsoll_operation_create(device, &description, NULL, &operation), "there is no operation 256");
  EXPECT(plimsoll_operation_kind_name(description.kind) == NULL);
  EXPECT(strcmp(plimsoll_operation_kind_name(PLIMSOLL_SPTRANSPOSE), "sptranspose") == 0);
  description.kind = PLIMSOLL_AXPY;
  description.size = 2;
  description.batch_count = 1;
  INVALID(plimsoll_operation_create(device, &description, NULL, &operation), "batch is null");
  EXPECT(operation == NULL);

  description.struct_size = offsetof(plimsoll_description, batch);
  float y[] = {1, 2};
  const float x[] = {10, 20};
  INVALID(run_once(&description, &PLIMSOLL_ARGUMENTS(.alpha.value = 2, .x.pointer = x, .y.pointer = y)),
          "alpha has a value but is_given is 0");
  INVALID(run_once(&description, &PLIMSOLL_ARGUMENTS(.x = {.pointer = x, .bytes = 4}, .y.pointer = y)),
          "x has 4 bytes, and needs 8");
  INVALID(run_once(&description, &(plimsoll_arguments){.x.pointer = x}), "struct_size is 0");
  OK(run_once(&description, &PLIMSOLL_ARGUMENTS(.x.pointer = x, .y.pointer = y)));
  OK(plimsoll_stream_synchronize(stream));
  EXPECT(y[0] == 11 && y[1] == 22);
}

static void take_memory(void* hidden) { *(void**)hidden = malloc((size_t)8 << 20); }

static void test_vendors(void) {
  const plimsoll_description* like[] = {
      &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPMV, .scalar = PLIMSOLL_FLOAT32, .a = sparse),
      &PLIMSOLL_DESCRIPTION(.kind = PLIMSOLL_SPMV, .scalar = PLIMSOLL_FLOAT32)};
  OK(plimsoll_warm_up(device, stream, like, 1));
  INVALID(plimsoll_warm_up(device, NULL, like, 2), "a must be CSR");
  OK(plimsoll_stream_synchronize(stream));
  OK(plimsoll_release_handles(device));
  EXPECT(statistics().reserved_bytes == 0 && statistics().live_bytes == 0);

  void* hidden = NULL;
  plimsoll_hold* hold = NULL;
  plimsoll_headroom headroom = PLIMSOLL_HEADROOM_INIT;
  const plimsoll_status status =
      plimsoll_keep_headroom(device, stream, "their solver", take_memory, (void*)&hidden, &headroom, &hold);
  /* A sanitizer's malloc keeps no count, so there the call must be refused. */
  void* volatile probe = malloc((size_t)1 << 20);
  const struct mallinfo2 usage = mallinfo2();
  free(probe);
  if (usage.uordblks + usage.hblkhd < (size_t)1 << 20) {
    EXPECT(status == PLIMSOLL_UNSUPPORTED && hidden == NULL);
    return;
  }
  OK(status);
  EXPECT(hidden != NULL && statistics().reserved_bytes == headroom.peak_bytes);
  EXPECT(headroom.kept_bytes >= (size_t)7 << 20 && headroom.peak_bytes >= headroom.kept_bytes);
  free(hidden);
  plimsoll_hold_release(hold);
  EXPECT(statistics().reserved_bytes == 0);
}

int main(void) {
  OK(plimsoll_device_open("host", NULL, &device));
  OK(plimsoll_stream_create(device, &stream));
  test_algorithms_and_state();
  test_dense();
  test_complex_numbers();
  test_formats();
  test_buffers_and_the_default_stream();
  test_stages();
  test_checks();
  test_bad_and_older_structs();
  test_vendors();
  plimsoll_stream_destroy(stream);
  plimsoll_device_close(device);
  return 0;
}
