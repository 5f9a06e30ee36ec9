#include "library/math/harness/image.hpp"

#include <algorithm>
#include <cfloat>
#include <cstring>
#include <sstream>

namespace plimsoll::test {
namespace {

template <class Visit>
auto with_element(Type type, Visit visit) {
  switch (type) {
    case Type::float32: return visit(float{});
    case Type::float64: return visit(double{});
    case Type::complex64: return visit(std::complex<float>{});
    case Type::complex128: return visit(std::complex<double>{});
    case Type::int32: return visit(std::int32_t{});
    case Type::int64: break;
  }
  return visit(std::int64_t{});
}

}  // namespace

std::size_t Image::element_bytes() const {
  return with_element(type_, [](auto element) { return sizeof element; });
}

math::Operand Image::operand(void* start) const {
  return with_element(
      type_, [&]<class T>(T) { return math::Operand{static_cast<T*>(start), before_.size() / sizeof(T)}; });
}

Number Image::read(const std::byte* array, std::size_t place) const {
  return with_element(type_, [&]<class T>(T element) {
    std::memcpy(&element, array + (place * sizeof element), sizeof element);
    return Number{static_cast<double>(std::real(element)), static_cast<double>(std::imag(element))};
  });
}

void Image::write(std::byte* array, std::size_t place, Number value) const {
  with_element(type_, [&]<class T>(T element) {
    if constexpr (std::is_arithmetic_v<T>) {
      element = static_cast<T>(value.real());
    } else {
      element = static_cast<T>(value);
    }
    std::memcpy(array + (place * sizeof element), &element, sizeof element);
  });
}

void Image::reach(std::int64_t count) {
  const std::size_t old_bytes = before_.size();
  if (count * element_bytes() <= old_bytes) return;
  before_.resize(count * element_bytes());
  for (std::size_t offset = old_bytes; offset < before_.size(); offset += sizeof junk_word) {
    std::memcpy(&before_[offset], &junk_word, sizeof junk_word);
  }
}

void Image::set(std::int64_t place, Number value) {
  reach(place + 1);
  write(before_.data(), place, value);
}

Number Image::get(std::int64_t place) const { return read(before_.data(), place); }

void Image::expect(std::int64_t place, Number value, double slack) {
  reach(place + 1);
  if (after_.size() != before_.size()) {
    after_.resize(before_.size());
    tolerances_.resize(before_.size() / element_bytes());
  }
  write(after_.data(), place, value);
  // Devices may flush what is far below this to zero.
  constexpr double least = 1e-30;
  const bool is_single = type_ == Type::float32 || type_ == Type::complex64;
  tolerances_[place] = static_cast<float>(least + (slack * (is_single ? double{FLT_EPSILON} : DBL_EPSILON)));
}

std::string Image::fault_in(const std::byte* got) const {
  if (tolerances_.empty() && (before_.empty() || std::memcmp(before_.data(), got, before_.size()) == 0))
    return {};
  const std::size_t bytes = element_bytes();
  const std::size_t count = before_.size() / bytes;
  std::ostringstream text;
  text.precision(10);
  std::size_t wrong = 0;
  std::size_t last = 0;
  for (std::size_t place = 0; place < count; ++place) {
    const float tolerance = place < tolerances_.size() ? tolerances_[place] : 0;
    const std::byte* wanted = tolerance == 0 ? before_.data() : after_.data();
    if (std::isinf(tolerance) || std::memcmp(wanted + (place * bytes), got + (place * bytes), bytes) == 0)
      continue;
    if (tolerance != 0 && magnitude(read(got, place) - read(wanted, place)) <= tolerance) continue;
    last = place;
    if (wrong++ >= 3) continue;
    text << "[" << place << "] is " << read(got, place) << (tolerance == 0 ? " but must stay " : ", not ")
         << read(wanted, place);
    if (tolerance != 0) text << " within " << tolerance << " (it was " << read(before_.data(), place) << ")";
    text << "; ";
  }
  if (wrong == 0) return {};
  text << wrong << " of " << count << " elements are wrong, the last at " << last;
  return text.str();
}

}  // namespace plimsoll::test
