#include "library/math/harness/trial.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace plimsoll::test {
namespace {

constexpr std::size_t guard_bytes = 512;

std::size_t past_guard(std::size_t offset) { return (offset + guard_bytes + 255) / 256 * 256; }

constexpr std::array part_names{
    "a.row_offsets", "a.columns", "a", "b.row_offsets", "b.columns", "b", "x", "y",
    "pivots",        "result",    "c", "c.row_offsets", "c.columns"};

}  // namespace

Trial::Trial(const Stream& stream, const Problem& problem) : stream_{stream}, problem_{&problem} {
  std::size_t end = 0;
  for (const auto& [part, image] : problem.images) {
    const math::Description& d = problem.description;
    // A transform's reals are aligned as its complex numbers are.
    const Image unit{d.kind == math::Kind::fft ? complex_type_of(d.scalar) : image.type()};
    const std::size_t shift = problem.is_shifted ? unit.element_bytes() : 0;
    offsets_[part] = past_guard(end) + shift;
    end = offsets_[part] + image.before().size();
  }
  block_ = Array<std::byte>{stream.device(), past_guard(end), stream};
  before_.resize(block_.size() / sizeof junk_word, junk_word);
  load(problem);
}

void Trial::load(const Problem& problem) { upload(problem, block_.size()); }

void Trial::load_values(const Problem& problem) {
  upload(problem, problem.nonzeros ? offsets_.at(Field::c_offsets) : block_.size());
}

void Trial::upload(const Problem& problem, std::size_t bytes) {
  problem_ = &problem;
  for (const auto& [part, image] : problem.images) {
    if (image.before().empty()) continue;
    std::memcpy(&before_[offsets_.at(part) / sizeof junk_word], image.before().data(), image.before().size());
  }
  stream_.copy(block_.data(), before_.data(), bytes);
  stream_.synchronize();
}

std::vector<std::uint32_t> Trial::download() const {
  std::vector<std::uint32_t> words(before_.size());
  stream_.copy(words.data(), block_.data(), block_.size());
  stream_.synchronize();
  return words;
}

math::Arguments Trial::arguments() {
  math::Arguments arguments{.alpha = problem_->alpha, .beta = problem_->beta};
  auto& [alpha, a, b, x, beta, c, y, pivots, result] = arguments;
  const std::array operands{
      &a.row_offsets, &a.columns, &a.values, &b.row_offsets, &b.columns, &b.values, &x, &y,
      &pivots,        &result,    &c.values, &c.row_offsets, &c.columns};
  for (const auto& [part, image] : problem_->images) {
    *operands[static_cast<std::size_t>(part)] = image.operand(pointer(part));
  }
  if (problem_->is_in_place) {
    x = y;
    b = c;
  }
  return arguments;
}

void Trial::run(math::Operation& operation, const math::Workspace& workspace) {
  if (const auto wanted = problem_->nonzeros) {
    math::Arguments for_count = arguments();
    for_count.c.columns = for_count.c.values = {};
    const std::int64_t counted = operation.count(stream_, for_count, workspace);
    if (counted != *wanted || counted > operation.most_nonzeros()) {
      throw std::logic_error{"count gave " + std::to_string(counted) + " nonzeros, for " +
                             std::to_string(*wanted) + " and a bound of " +
                             std::to_string(operation.most_nonzeros())};
    }
  }
  operation.run(stream_, arguments(), workspace);
}

std::string Trial::fault() const {
  const std::vector<std::uint32_t> words = download();
  std::string faults;
  std::size_t end = 0;
  std::string last = "the start";
  const auto check_guard = [&](std::size_t until, const std::string& next) {
    for (std::size_t offset = end; offset < until; offset += sizeof junk_word) {
      if (words[offset / sizeof junk_word] == junk_word) continue;
      faults += "\n  a guard was overwritten " + std::to_string(offset - end) + " bytes after ";
      faults.append(last)
          .append(" and ")
          .append(std::to_string(until - offset))
          .append(" before ")
          .append(next);
      return;
    }
  };
  for (const auto& [part, image] : problem_->images) {
    const std::size_t offset = offsets_.at(part);
    const std::string name = part_names[static_cast<std::size_t>(part)];
    check_guard(offset, name);
    const std::string fault = image.fault_in(reinterpret_cast<const std::byte*>(words.data()) + offset);
    if (!fault.empty()) faults.append("\n  ").append(name).append(fault);
    end = offset + image.before().size();
    last = name;
  }
  check_guard(block_.size(), "the end");
  return faults;
}

GuardedWorkspace::GuardedWorkspace(const Stream& stream, const math::Needs& needs) : stream_{stream} {
  const std::size_t state_offset = past_guard(guard_bytes + needs.scratch_bytes);
  block_ = Array<std::byte>{
      stream.device(), past_guard(state_offset + needs.state_bytes), stream, {.alignment = needs.alignment}};
  stream.fill(block_.data(), &junk_word, sizeof junk_word, block_.size() / sizeof junk_word);
  workspace_ = {math::Memory{block_.data() + guard_bytes, needs.scratch_bytes},
                math::Memory{block_.data() + state_offset, needs.state_bytes}};
}

void GuardedWorkspace::spoil_scratch() const {
  const std::size_t words = workspace_.scratch->bytes / sizeof junk_word;
  if (words != 0) stream_.fill(workspace_.scratch->pointer, &junk_word, sizeof junk_word, words);
}

std::string GuardedWorkspace::fault() const {
  std::array<std::array<std::uint8_t, guard_bytes>, 4> guards{};
  std::array<const std::byte*, 4> starts{};
  for (std::size_t i = 0; i < guards.size(); ++i) {
    const math::Memory& memory = i < 2 ? *workspace_.scratch : *workspace_.state;
    const auto* start = static_cast<const std::byte*>(memory.pointer);
    starts[i] = i % 2 == 0 ? start - guard_bytes : start + memory.bytes;
    stream_.copy(guards[i].data(), starts[i], guard_bytes);
  }
  stream_.synchronize();
  constexpr std::array names{"before the scratch", "after the scratch", "before the state",
                             "after the state"};
  std::string faults;
  for (std::size_t i = 0; i < guards.size(); ++i) {
    for (std::size_t byte = 0; byte < guard_bytes; ++byte) {
      const std::size_t place = (starts[i] - block_.data() + byte) % sizeof junk_word;
      if (guards[i][byte] == static_cast<std::uint8_t>(junk_word >> (8 * place))) continue;
      faults += "\n  byte " + std::to_string(byte) + " of the guard " + names[i] + " was overwritten";
      break;
    }
  }
  return faults;
}

}  // namespace plimsoll::test
