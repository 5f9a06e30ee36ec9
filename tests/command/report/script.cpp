#include "command/report/script.hpp"

#include "command/fuzz/analysis_checks.hpp"
#include "support/trace/writer.hpp"

namespace plimsoll::test {

Script::Script(const std::string& device, std::uint64_t process) : process_{process} {
  if (process != 0) add({.kind = Event::Kind::process, .count = 100 + process, .text = "./solver --fast"});
  add({.kind = Event::Kind::device, .bytes = 16384 * mib, .text = device});
}

void Script::add(Event event) {
  event.time_ns = time_ns_ += 10'000;
  event.process = process_;
  events.push_back(std::move(event));
}

std::uint64_t Script::stack(const std::vector<Call>& calls) {
  std::uint64_t caller = 0;
  for (const auto& [function, module, file, line] : calls) {
    const std::uint64_t number = ++numbers_;
    Event frame{.kind = Event::Kind::frame, .bytes = line, .stack = number, .other = caller};
    std::string text = function;
    text.append("\t").append(file);
    if (module.empty()) {
      frame.text = text;
    } else {
      frame.count = number;
      frame.bytes = (process_ << 32U) + number;
      add({.kind = Event::Kind::module, .count = number, .text = "\t" + module});
      add({.kind = Event::Kind::symbol,
           .bytes = frame.bytes,
           .count = line,
           .text = text.insert(0, module + "\t")});
    }
    add(frame);
    caller = number;
  }
  return caller;
}

std::uint64_t Script::at(const std::string& function) {
  std::uint64_t& known = stacks_[function];
  if (known == 0) known = stack({{"main"}, {function}});
  return known;
}

std::uint64_t Script::in_torch(const std::string& function) {
  const std::string torch = "/venv/lib/python3.12/site-packages/torch/";
  return stack({{"Py_RunMain", "/usr/bin/python3.12", ""},
                {function, "", "/home/user/train.py", 42},
                {"forward", "", torch + "nn/modules/linear.py", 125},
                {"c10::cuda::malloc(unsigned long)", torch + "lib/libc10_cuda.so", ""}});
}

std::uint64_t Script::label(const std::string& text) {
  const auto [known, is_new] = labels_.try_emplace(text, labels_.size() + 1);
  if (is_new) add({.kind = Event::Kind::label, .label = known->second, .text = text});
  return known->second;
}

std::uint64_t Script::allocate(std::uint64_t stack, std::uint64_t bytes, Event::Source source) {
  const std::uint64_t address = ++numbers_ << 32U;
  add({.kind = Event::Kind::allocate,
       .address = address,
       .bytes = bytes,
       .stack = stack,
       .other = number_of(source)});
  return address;
}

void Script::fail(std::uint64_t stack, std::uint64_t bytes, Event::Refuser refuser) {
  add({.kind = Event::Kind::failure,
       .bytes = bytes,
       .stack = stack,
       .count = number_of(refuser),
       .other = number_of(Event::Source::plain)});
}

std::uint64_t Script::create_event(std::uint64_t stack) {
  add({.kind = Event::Kind::create,
       .address = ++numbers_,
       .memory = number_of(Event::Object::event),
       .stack = stack});
  return numbers_;
}

void Script::end_event(std::uint64_t handle, Event::Kind kind) {
  add({.kind = kind, .address = handle, .memory = number_of(Event::Object::event)});
}

void Script::command(Event event) {
  event.stream = 1;
  ++commands_;
  add(std::move(event));
}

void Script::launch(const std::string& function, std::uint64_t count) {
  const Event kernel{.kind = Event::Kind::submit, .label = label(function), .stack = at(function)};
  for (; count != 0; --count) command(kernel);
}

void Script::fill() {
  command({.kind = Event::Kind::submit, .label = label("clEnqueueFillBuffer"), .stack = at("clear")});
}

void Script::upload(std::uint64_t device, std::uint64_t host, std::uint64_t bytes) {
  command({.kind = Event::Kind::copy,
           .address = device,
           .bytes = bytes,
           .memory = number_of(Event::Direction::to_device),
           .stack = at("upload"),
           .other = host});
  wait();
}

void Script::download(std::uint64_t host, std::uint64_t device, std::uint64_t bytes) {
  command({.kind = Event::Kind::copy,
           .address = host,
           .bytes = bytes,
           .memory = number_of(Event::Direction::from_device),
           .stack = at("download"),
           .other = device});
  wait();
}

void Script::finish(std::uint64_t unfinished) {
  add({.kind = Event::Kind::complete, .stream = 1, .other = detail::excess(commands_, unfinished)});
}

void Script::work(const std::string& function) {
  launch(function);
  wait();
}

void Script::sample(Event::Gauge gauge, std::uint64_t bytes) {
  add({.kind = Event::Kind::sample, .bytes = bytes, .memory = number_of(gauge)});
}

void Script::fact(const std::string& name, const std::string& value) {
  add({.kind = Event::Kind::fact, .text = name + "\t" + value});
}

void Script::exit() { add({.kind = Event::Kind::end}); }

report::Report report_of(const std::vector<std::vector<Event>>& traces) { return checked_report(traces); }

Names alarms_of(const report::Report& report) {
  Names names;
  for (const report::Finding& finding : report.findings) {
    if (finding.is_alarm) names.emplace_back(name_of(finding.kind));
  }
  return names;
}

void write_run(const std::string& path, const std::vector<Script>& processes) {
  detail::TraceWriter run = detail::TraceWriter::create_run(path);
  for (const Script& process : processes) {
    detail::TraceWriter writer = detail::TraceWriter::join_run(path);
    for (const Event& event : process.events) writer.write(event);
  }
  run.write({.kind = Event::Kind::exit});
}

}  // namespace plimsoll::test
