#include "tracer/traced_run.hpp"

#include <algorithm>
#include <sstream>

#include "support/trace/reader.hpp"

namespace plimsoll::test {
namespace {

using Kind = detail::Event::Kind;

Words fields_of(const std::string& text) {
  Words fields;
  std::istringstream stream{text};
  for (std::string field; std::getline(stream, field, '\t');) fields.push_back(field);
  fields.resize(3);
  return fields;
}

}  // namespace

std::string plimsoll_path() { return COMMAND_PATH; }

Recording::Recording(const std::string& path) {
  if (!std::filesystem::exists(path) || std::filesystem::is_empty(path)) return;
  const auto reader = detail::open_trace(path);
  for (detail::Event event; reader->next(event); events.push_back(event)) {
    if (event.kind == Kind::frame) frames_[{event.process, event.stack}] = events.size();
    if (event.kind == Kind::module) modules_[{event.process, event.count}] = fields_of(event.text)[1];
    if (event.kind == Kind::symbol) {
      const Words fields = fields_of(event.text);
      symbols_.insert(
          {{fields[0], event.bytes}, {fields[0], event.bytes, fields[1], fields[2], event.count}});
    }
  }
}

std::vector<detail::Event> Recording::all(Kind kind) const {
  std::vector<detail::Event> found;
  std::ranges::copy_if(events, std::back_inserter(found),
                       [&](const auto& event) { return event.kind == kind; });
  return found;
}

std::vector<Recording::Frame> Recording::stack_of(const detail::Event& event) const {
  std::vector<Frame> stack;
  for (std::uint64_t number = event.stack; number != 0;) {
    const detail::Event& frame = events[frames_.at({event.process, number})];
    if (frame.count == 0) {
      const Words fields = fields_of(frame.text);
      stack.push_back({.function = fields[0], .file = fields[1], .line = frame.bytes});
    } else {
      const std::string& module = modules_.at({event.process, frame.count});
      const auto symbol = symbols_.find({module, frame.bytes});
      stack.push_back(symbol != symbols_.end() ? symbol->second : Frame{module, frame.bytes});
    }
    number = frame.other;
  }
  return stack;
}

std::map<std::string, std::string> Recording::facts() const {
  std::map<std::string, std::string> found;
  for (const detail::Event& fact : all(Kind::fact)) {
    if (fact.process == 0) found[fields_of(fact.text)[0]] = fields_of(fact.text)[1];
  }
  return found;
}

TracedRun run_traced(const Words& command, const Words& options, const Words& before) {
  const Scratch scratch;
  Words words{plimsoll_path(), "run", "--quiet", "--output", scratch.path("trace")};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return {run_program(words, before), Recording{scratch.path("trace")}};
}

}  // namespace plimsoll::test
