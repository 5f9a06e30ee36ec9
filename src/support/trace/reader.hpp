#pragma once

#include <memory>
#include <string>

#include "support/trace/event.hpp"
#include "support/trace/input.hpp"

namespace plimsoll::detail {

/// The events of a trace, in order. Damage throws an Error that names the file and the place.
class TraceReader {
 public:
  explicit TraceReader(Input input) : input_{std::move(input)} {}
  TraceReader(const TraceReader&) = delete;
  TraceReader& operator=(const TraceReader&) = delete;
  virtual ~TraceReader() = default;

  /// Returns false at the end.
  virtual bool next(Event& event) = 0;
  /// Names the file, and the line or record that was read last.
  [[nodiscard]] virtual std::string place() const = 0;

  /// The trace broke off, and `next` has given all its whole records.
  [[nodiscard]] bool is_cut_off() const noexcept { return is_cut_off_; }
  [[nodiscard]] double fraction_read() const noexcept { return input_.fraction_read(); }

 protected:
  Input input_;
  bool is_cut_off_ = false;
};

/// Reads Plimsoll's own format or RMM's CSV log, plain or gzip, whatever the file is called.
std::unique_ptr<TraceReader> open_trace(const std::string& path);
std::unique_ptr<TraceReader> open_trace(Input input);

std::unique_ptr<TraceReader> make_csv_reader(Input input);

}  // namespace plimsoll::detail
