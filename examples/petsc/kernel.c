/* An OpenCL kernel multiplies by a PETSc matrix where that lies. Nothing is copied. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <plimsoll/petsc.h>

#include "laplacian.h"

#if defined(PETSC_USE_64BIT_INDICES) || defined(PETSC_USE_COMPLEX) || !defined(PETSC_USE_REAL_DOUBLE)
#error "The kernel is written for 32-bit indices and real doubles."
#endif

#define CHECK(call) \
  PetscCheck((call) == PLIMSOLL_SUCCESS, PETSC_COMM_SELF, PETSC_ERR_LIB, "%s", plimsoll_last_error())
#define CHECK_CL(call) PetscCheck((call) == CL_SUCCESS, PETSC_COMM_SELF, PETSC_ERR_LIB, "%s failed", #call)

static const char* source =
    "kernel void multiply(global const int* starts, global const int* columns, global const double* values,"
    "                     global const double* x, global double* y) {"
    "  size_t row = get_global_id(0);"
    "  double sum = 0;"
    "  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];"
    "  y[row] = sum;"
    "}";

static PetscErrorCode run_kernel(const plimsoll_device* device, size_t rows, const void* const arguments[5]) {
  plimsoll_stream* stream = NULL;
  plimsoll_hold* holds[5];
  cl_context context = NULL;
  CHECK(plimsoll_stream_create(device, &stream));
  cl_command_queue queue = plimsoll_stream_native(stream);
  CHECK_CL(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), (void*)&context, NULL));
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CHECK_CL(clBuildProgram(program, 0, NULL, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "multiply", NULL);

  /* These calls refuse memory that the device cannot reach. */
  for (unsigned i = 0; i < 5; ++i)
    CHECK(plimsoll_set_opencl_argument(device, kernel, i, arguments[i], &holds[i]));
  CHECK_CL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &rows, NULL, 0, NULL, NULL));
  CHECK(plimsoll_stream_synchronize(stream));

  for (unsigned i = 0; i < 5; ++i) plimsoll_hold_release(holds[i]);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  plimsoll_stream_destroy(stream);
  return 0;
}

static PetscErrorCode multiply_in_place(const plimsoll_device* device, Mat matrix, Vec x, Vec y) {
  const PetscInt* starts = NULL;
  const PetscInt* columns = NULL;
  PetscScalar* values = NULL;
  const PetscScalar* in = NULL;
  PetscScalar* out = NULL;
  PetscInt rows = 0;
  PetscCall(MatGetSize(matrix, &rows, NULL));
  PetscCall(MatSeqAIJGetCSRAndMemType(matrix, &starts, &columns, &values, NULL));
  PetscCall(VecGetArrayRead(x, &in));
  PetscCall(VecGetArrayWrite(y, &out));
  PetscCall(run_kernel(device, (size_t)rows, (const void*[]){starts, columns, values, in, out}));
  PetscCall(VecRestoreArrayWrite(y, &out));
  return VecRestoreArrayRead(x, &in);
}

int main(int argc, char** argv) {
  plimsoll_device* device = NULL;
  Mat matrix = NULL;
  Vec x = NULL;
  Vec y = NULL;
  Vec expected = NULL;
  PetscReal error = 0;
  PetscCall(plimsoll_petsc_install(NULL, PLIMSOLL_MALLOC_HOST));
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  CHECK(plimsoll_device_open("opencl", NULL, &device));

  PetscCall(plimsoll_petsc_push_kind(device, PLIMSOLL_MALLOC_PINNED));
  PetscCall(create_laplacian(PETSC_COMM_SELF, 40, &matrix));
  PetscCall(MatCreateVecs(matrix, &x, &y));
  PetscCall(plimsoll_petsc_pop_kind());

  PetscCall(VecSetRandom(x, NULL));
  PetscCall(multiply_in_place(device, matrix, x, y));

  PetscCall(VecDuplicate(y, &expected));
  PetscCall(MatMult(matrix, x, expected));
  PetscCall(VecAXPY(expected, -1, y));
  PetscCall(VecNorm(expected, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_SELF, "The kernel and MatMult differ by %g\n", error));

  PetscCall(VecDestroy(&expected));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscCall(MatDestroy(&matrix));
  PetscCall(PetscFinalize());
  plimsoll_device_close(device);
  return error < 1e-14 ? 0 : 1;
}
