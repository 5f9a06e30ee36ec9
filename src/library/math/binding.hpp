#pragma once

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <span>

#include "library/math/backend.hpp"
#include "library/math/signature.hpp"

namespace plimsoll::detail {

/// Goes between the public classes of math and what they hold.
struct OperandAccess {
  struct Plain {
    const void* pointer;
    const RawBuffer* buffer;
    std::size_t bytes;
    Element element;
    bool is_const;
  };
  static Plain plain(const math::Operand& operand) noexcept {
    return {operand.pointer_, operand.buffer_, operand.bytes_, operand.element_, operand.is_const_};
  }
  /// For C, whose arrays and buffers have no type.
  static math::Operand untyped(const void* pointer, const RawBuffer* buffer, std::size_t bytes) noexcept {
    math::Operand operand;
    operand.pointer_ = pointer;
    operand.buffer_ = buffer;
    operand.bytes_ = bytes;
    return operand;
  }
  static OperationCore& core(const math::Operation& operation);
};

/// What tells one array from another. The version is a Buffer's, and otherwise zero.
struct ArrayIdentity {
  Address address = 0;
  std::uint64_t version = 0;
  friend bool operator==(const ArrayIdentity&, const ArrayIdentity&) = default;
};

/// Turns the arguments of one call into addresses, and keeps the views of buffers open.
class Binding {
 public:
  /// Checks the arguments against the signature, and opens the buffers whose contents are needed.
  Binding(const math::Description& description, const Signature& signature, const math::Arguments& arguments,
          const Stream& stream);

  /// Refuses memory that is too small, misaligned, or an operand's.
  void check_memory(std::string_view part, const math::Memory& memory, std::size_t bytes,
                    std::string_view algorithm) const;
  /// Opens the buffers that are only written. That gives their contents up, so it comes last.
  void open_outputs();

  [[nodiscard]] Call& call() noexcept { return call_; }
  [[nodiscard]] bool has_buffers() const noexcept { return !views_.empty() || !outputs_.empty(); }
  /// Whether the caller has given a pointer to memory that is not the device's own.
  [[nodiscard]] bool has_foreign_memory(const AllocationMap& allocations) const;
  [[nodiscard]] ArrayIdentity identity(Slot slot) const noexcept {
    const auto index = static_cast<std::size_t>(slot);
    return {addresses_[index], versions_[index]};
  }

 private:
  /// Whether the two may be one array, which a sparse solve then overwrites.
  [[nodiscard]] bool may_be_in_place(Slot input, Slot output) const noexcept;
  void bind(Slot slot, const OperandAccess::Plain& operand);
  /// Compares the last of the operands, which is a buffer, with those before it.
  void check_buffer_aliases(std::span<const math::Operand* const> operands) const;
  void check_aliases() const;
  [[nodiscard]] std::complex<double> coefficient(std::string_view name, bool is_taken,
                                                 const std::optional<std::complex<double>>& given,
                                                 double otherwise) const;
  void open(Slot slot, const RawBuffer& buffer, Intent intent);
  void point(Slot slot, const void* pointer) noexcept;

  const math::Description& description_;
  const Signature& signature_;
  const Stream& stream_;
  Call call_;
  /// The buffer that is both the right-hand side and the result of a solve.
  const RawBuffer* in_place_ = nullptr;
  std::array<Address, slot_count> addresses_{};
  std::array<std::uint64_t, slot_count> versions_{};
  boost::container::small_vector<RawView, 4> views_;
  boost::container::small_vector<std::pair<Slot, const RawBuffer*>, 3> outputs_;
};

/// The arrays that state, or the outcome of a check, derives from.
struct MatrixSource {
  std::array<ArrayIdentity, 5> pattern{};
  std::array<ArrayIdentity, 2> values{};
  /// How much is known to be the same in another run with these identities. An address alone tells nothing.
  Kept kept = Kept::nothing;

  void forget_values() noexcept { kept = std::min(kept, Kept::pattern); }

  /// How much of what was derived from this source holds for `now`.
  [[nodiscard]] Kept kept_for(const MatrixSource& now) const noexcept {
    if (pattern != now.pattern) return Kept::nothing;
    return std::min({kept, now.kept, values == now.values ? Kept::everything : Kept::pattern});
  }
};

}  // namespace plimsoll::detail
