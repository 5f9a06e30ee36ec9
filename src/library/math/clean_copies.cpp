// Copies of sparse operands in the state, for what the back ends cannot read as it is.

#include "library/math/composition.hpp"
#include "library/math/data_checks.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

/// Keeps the values of one operand, conjugated if it is marked so, and its columns if they must be sorted.
class OnCleanCopy final : public Plan {
 public:
  OnCleanCopy(DeviceMath& device_math, const math::Description& description, bool is_b, bool use_once)
      : device_math_{device_math},
        description_{description},
        operand_{is_b ? &Call::b : &Call::a},
        shape_{is_b ? description.b : description.a} {
    WorkspaceLayout state;
    state.add(bytes_of(description.scalar, shape_.nonzeros));
    if (shape_.is_unsorted) {
      columns_offset_ = state.add(bytes_of(shape_.index, shape_.nonzeros));
      sources_offset_ = state.add(bytes_of(shape_.index, shape_.nonzeros));
      scan_result_offset_ = state.add(sizeof(ScanResult));
    }
    inner_offset_ = align_up(state.bytes(), workspace_alignment);

    math::Description on_copy = description;
    math::Matrix& clean = is_b ? on_copy.b : on_copy.a;
    clean.is_unsorted = false;
    if (conjugates()) clean.transpose = math::Transpose::none;
    inner_ = csr_plan(device_math, on_copy, use_once);
    algorithms_ = inner_->algorithms();
    for (math::Needs& needs : algorithms_)
      needs.state_bytes = needs.state_bytes == 0 ? state.bytes() : inner_offset_ + needs.state_bytes;
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return inner_->traits_of(algorithm);
  }

  void run(std::size_t algorithm, const Call& call) override { inner_->run(algorithm, on_copy(call)); }

  std::int64_t count(std::size_t algorithm, const Call& call) override {
    if (shape_.is_unsorted) sort(call);
    return inner_->count(algorithm, on_copy(call));
  }

 private:
  [[nodiscard]] bool conjugates() const noexcept { return shape_.transpose == math::Transpose::conjugate; }

  [[nodiscard]] Conversion conversion_of(Conversion::Pass pass, const Call& call) const {
    MatrixArrays copy = call.*operand_;
    copy.values = call.state;
    if (shape_.is_unsorted) copy.columns = call.state + columns_offset_;
    return {.pass = pass,
            .scalar = description_.scalar,
            .index = shape_.index,
            .conjugates = conjugates(),
            .rows = shape_.rows,
            .nonzeros = shape_.nonzeros,
            .sparse = call.*operand_,
            .copy = copy,
            .sources = shape_.is_unsorted ? call.state + sources_offset_ : nullptr};
  }

  /// Waits. Columns that still do not ascend are there twice.
  void sort(Call call) const {
    const Conversion conversion = conversion_of(Conversion::Pass::sort_rows, call);
    device_math_.backend().convert(conversion, call);
    auto* const on_device = reinterpret_cast<ScanResult*>(call.state + scan_result_offset_);
    call.scan_result = {std::shared_ptr<void>{}, on_device};
    device_math_.backend().scan(
        {.a = checked_matrix(shape_, conversion.copy, true), .scan_result = on_device}, call);
    ScanResult found{};
    device_math_.download(call, {address_of(&found), address_of(on_device), sizeof found});
    if (found.flaw == 0) return;
    refuse(description_, "a or b has an index twice, in row {0} of CSR or column {0} of CSC, counted from 0",
           ~found.flaw);
  }

  /// Brings the values up to date, and returns the call that uses the copy.
  [[nodiscard]] Call on_copy(const Call& call) const {
    const Conversion conversion = conversion_of(Conversion::Pass::copy_values, call);
    if (call.kept != Kept::everything) device_math_.backend().convert(conversion, call);
    Call inner = call;
    inner.*operand_ = conversion.copy;
    inner.state = call.state + inner_offset_;
    return inner;
  }

  const DeviceMath& device_math_;
  math::Description description_;
  MatrixArrays Call::* operand_;
  math::Matrix shape_;
  /// In the state, which begins with the values.
  std::size_t columns_offset_ = 0;
  std::size_t sources_offset_ = 0;
  std::size_t scan_result_offset_ = 0;
  std::size_t inner_offset_ = 0;
  std::unique_ptr<Plan> inner_;
};

}  // namespace

std::unique_ptr<Plan> with_clean_copies(DeviceMath& device_math, math::Description d, bool use_once) {
  for (math::Matrix* m : {&d.a, &d.b}) m->is_unsorted = m->is_unsorted && has_stages(d.kind);
  for (const math::Matrix* m : {&d.a, &d.b}) {
    if (m->is_sparse && m->nonzeros != 0 && (m->is_unsorted || m->transpose == math::Transpose::conjugate))
      return std::make_unique<OnCleanCopy>(device_math, d, m == &d.b, use_once);
  }
  return nullptr;
}

}  // namespace plimsoll::detail
