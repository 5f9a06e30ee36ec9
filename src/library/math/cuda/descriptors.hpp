#pragma once

#include <memory>

#include "library/math/cuda/libraries.hpp"
#include "support/base/range.hpp"

// cuSPARSE's descriptors. They live on the host, and are cheap.

namespace plimsoll::detail::nvidia {

/// Owns what a function of cuSPARSE destroys.
template <class T, class Destroyed = T>
using Descriptor = std::unique_ptr<T, cusparseStatus_t (*)(Destroyed*)>;
template <class T>
using DataDescriptor = Descriptor<T, const T>;

/// Stands for an array in a query, which reads none.
inline void* any_array() noexcept { return pointer_to(workspace_alignment); }
inline MatrixArrays any_arrays() noexcept { return {any_array(), any_array(), any_array()}; }

inline cusparseOperation_t sparse_operation(const math::Matrix& m) {
  return std::array{CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_TRANSPOSE,
                    CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE}[static_cast<std::size_t>(m.transpose)];
}

inline cusparseIndexBase_t index_base(const math::Matrix& m) {
  return m.is_one_based ? CUSPARSE_INDEX_BASE_ONE : CUSPARSE_INDEX_BASE_ZERO;
}

inline DataDescriptor<cusparseSpMatDescr> describe_csr(math::Scalar scalar, const math::Matrix& m,
                                                       const MatrixArrays& arrays) {
  const cusparseIndexType_t index = m.index == math::Index::int32 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
  cusparseSpMatDescr_t made = nullptr;
  PLIMSOLL_CHECKED(sparse, cusparseCreateCsr, &made, m.rows, m.columns, m.nonzeros, arrays.row_offsets,
                   arrays.columns, arrays.values, index, index, index_base(m), data_type(scalar));
  DataDescriptor<cusparseSpMatDescr> owned{made, PLIMSOLL_NVIDIA(sparse, cusparseDestroySpMat)};
  if (is_triangular(m)) {
    cusparseFillMode_t fill = is_lower(m) ? CUSPARSE_FILL_MODE_LOWER : CUSPARSE_FILL_MODE_UPPER;
    cusparseDiagType_t diagonal = is_unit(m) ? CUSPARSE_DIAG_TYPE_UNIT : CUSPARSE_DIAG_TYPE_NON_UNIT;
    PLIMSOLL_CHECKED(sparse, cusparseSpMatSetAttribute, made, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill);
    PLIMSOLL_CHECKED(sparse, cusparseSpMatSetAttribute, made, CUSPARSE_SPMAT_DIAG_TYPE, &diagonal,
                     sizeof diagonal);
  }
  return owned;
}

inline DataDescriptor<cusparseDnVecDescr> describe_vector(math::Scalar scalar, std::int64_t size,
                                                          void* values) {
  cusparseDnVecDescr_t made = nullptr;
  PLIMSOLL_CHECKED(sparse, cusparseCreateDnVec, &made, size, values, data_type(scalar));
  return {made, PLIMSOLL_NVIDIA(sparse, cusparseDestroyDnVec)};
}

inline DataDescriptor<cusparseDnMatDescr> describe_dense(math::Scalar scalar, const math::Matrix& m,
                                                         void* values) {
  cusparseDnMatDescr_t made = nullptr;
  PLIMSOLL_CHECKED(sparse, cusparseCreateDnMat, &made, m.rows, m.columns, m.leading, values,
                   data_type(scalar), is_row_major(m) ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
  return {made, PLIMSOLL_NVIDIA(sparse, cusparseDestroyDnMat)};
}

/// For the descriptors that begin empty.
template <class T>
Descriptor<T> make_descriptor(cusparseStatus_t (*create)(T**), cusparseStatus_t (*destroy)(T*)) {
  T* made = nullptr;
  check(create(&made), "making a descriptor of cuSPARSE");
  return {made, destroy};
}

}  // namespace plimsoll::detail::nvidia
