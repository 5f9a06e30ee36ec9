#include "support/trace/codec.hpp"

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <optional>

namespace plimsoll::detail {
namespace {

constexpr std::size_t checksum_bytes = 2;
constexpr std::size_t longest_text_bytes = 4096;
constexpr std::size_t longest_number_bytes = 10;
using Fields = std::array<std::uint64_t, 14>;

char* put_number(char* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) *out++ = static_cast<char>(value | 0x80U);
  *out++ = static_cast<char>(value);
  return out;
}

[[gnu::always_inline]] inline std::optional<std::uint64_t> take_number(std::string_view& in) {
  std::uint64_t value = 0;
  for (std::size_t index = 0; index < in.size() && index < longest_number_bytes; ++index) {
    const auto byte = static_cast<std::uint8_t>(in[index]);
    value |= std::uint64_t{byte & 0x7FU} << (7 * index);
    if (byte < 0x80) {
      in.remove_prefix(index + 1);
      return value;
    }
  }
  return std::nullopt;
}

std::uint64_t zigzag(std::uint64_t difference) { return (difference << 1U) ^ (0 - (difference >> 63U)); }
std::uint64_t unzigzag(std::uint64_t value) { return (value >> 1U) ^ (0 - (value & 1U)); }

/// It uses Boost's CRC, because the tracer must not load zlib.
std::array<char, checksum_bytes> checksum_of(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return {static_cast<char>(crc.checksum()), static_cast<char>(crc.checksum() >> 8U)};
}

bool is_known(Event::Kind kind) { return kind >= Event::Kind::device && kind <= Event::Kind::paging; }

/// Earlier readers skip the kinds after `exit`, so the next record must not count from those.
bool is_known_to_all_readers(Event::Kind kind) { return kind <= Event::Kind::exit; }

}  // namespace

void TraceCodec::count_from(const Event& event) noexcept {
  if (!is_known_to_all_readers(event.kind)) return;
  time_ns_ = event.time_ns;
  address_ = event.address;
}

void TraceCodec::encode(const Event& event, std::string& record) {
  const Fields fields{event.time_ns - time_ns_,
                      event.thread,
                      event.device,
                      event.stream,
                      zigzag(event.address - address_),
                      event.bytes,
                      event.alignment,
                      event.label,
                      event.arena,
                      event.memory,
                      event.on_host,
                      event.stack,
                      event.count,
                      event.other};
  count_from(event);
  std::size_t count = fields.size();
  while (count != 0 && fields.at(count - 1) == 0) --count;

  std::array<char, (std::tuple_size_v<Fields> + 1) * longest_number_bytes> numbers;  // NOLINT(*-member-init)
  char* end = put_number(numbers.data(), count);
  for (std::size_t index = 0; index < count; ++index) end = put_number(end, fields[index]);
  const std::string_view text = std::string_view{event.text}.substr(0, longest_text_bytes);
  std::array<char, 1 + longest_number_bytes> start{static_cast<char>(event.kind)};
  record.assign(start.data(),
                put_number(&start[1], static_cast<std::size_t>(end - numbers.data()) + text.size()));
  record.append(numbers.data(), end).append(text);
  record.append(checksum_of(record).data(), checksum_bytes);
}

TraceCodec::Decoded TraceCodec::decode(std::string_view bytes, Event& event) {
  std::string_view rest = bytes.substr(1);
  const auto payload_bytes = take_number(rest);
  if (!payload_bytes) return {rest.size() < longest_number_bytes ? Status::incomplete : Status::damaged};
  const std::size_t start_bytes = bytes.size() - rest.size();
  if (*payload_bytes > largest_record_bytes - start_bytes - checksum_bytes) return {};
  const std::size_t checked_bytes = start_bytes + *payload_bytes;
  if (bytes.size() < checked_bytes + checksum_bytes) return {Status::incomplete};
  if (!std::ranges::equal(bytes.substr(checked_bytes, checksum_bytes),
                          checksum_of(bytes.substr(0, checked_bytes)))) {
    return {};
  }

  const auto kind = static_cast<Event::Kind>(bytes.front());
  if (!is_known(kind)) return {Status::unknown_kind, checked_bytes + checksum_bytes};
  std::string_view payload = rest.substr(0, *payload_bytes);
  const auto count = take_number(payload);
  if (!count) return {};
  Fields fields{};
  for (std::uint64_t index = 0; index < *count; ++index) {
    const auto value = take_number(payload);
    if (!value) return {};
    if (index < fields.size()) fields.at(index) = *value;
  }
  const auto [time, thread, device, stream, address, size, alignment, label, arena, memory, on_host, stack,
              number, other] = fields;
  event = {kind,   time_ns_ + time,
           thread, device,
           stream, address_ + unzigzag(address),
           size,   alignment,
           label,  arena,
           memory, on_host,
           stack,  number,
           other,  std::string{payload}};
  count_from(event);
  return {Status::event, checked_bytes + checksum_bytes};
}

}  // namespace plimsoll::detail
