#include <zlib.h>

#include <map>
#include <random>

#include "common/labels.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"
#include "support/trace/reader.hpp"
#include "support/trace/writer.hpp"

namespace plimsoll::test {
namespace {

using detail::Event;

struct Read {
  std::vector<Event> events;
  bool is_cut_off = false;
};

Read read_all(const std::string& path) {
  Read read;
  const auto reader = detail::open_trace(path);
  for (Event event; reader->next(event);) read.events.push_back(event);
  read.is_cut_off = reader->is_cut_off();
  return read;
}

std::vector<Event> random_events(std::size_t count) {
  std::mt19937_64 random{count};
  const auto number = [&] { return random() % 3 == 0 ? 0 : random() >> (random() % 64); };
  std::vector<Event> events(count);
  for (Event& event : events) {
    event = {random() % 8 == 0 ? Event::Kind::paging : static_cast<Event::Kind>(1 + (random() % 6)),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             number(),
             std::string(random() % 8 == 0 ? random() % 200 : 0, 't')};
  }
  events.back().kind = Event::Kind::end;
  return events;
}

class BinaryTrace : public testing::Test {
 protected:
  std::string bytes_of(const std::vector<Event>& events) {
    {
      detail::TraceWriter writer{scratch_.path("written")};
      for (const Event& event : events) writer.write(event);
    }
    return read_file(scratch_.path("written"));
  }

  Read read_bytes(const std::string& bytes, const std::string& name = "trace") {
    return read_all(scratch_.write(name, bytes));
  }

  Scratch scratch_;
};

// These have one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(BinaryTrace, "skip_tsan");

TEST_F(BinaryTrace, KeepsEveryFieldPlainOrCompressed) {
  const std::vector<Event> events = random_events(40'000);
  const std::string bytes = bytes_of(events);
  ASSERT_GT(bytes.size(), 1_MiB) << "the writer's window should move";
  for (const char* name : {"trace", "trace.gz"}) {
    const Read read = read_bytes(bytes, name);
    EXPECT_TRUE(read.events == events);
    EXPECT_FALSE(read.is_cut_off);
  }
}

TEST_F(BinaryTrace, CutAnywhereGivesItsWholeRecords) {
  const std::vector<Event> events = random_events(20);
  const std::string bytes = bytes_of(events);
  std::size_t whole = 0;
  for (std::size_t length = bytes_of({}).size(); length < bytes.size(); ++length) {
    if (length == bytes_of({events.begin(), events.begin() + static_cast<long>(whole) + 1}).size()) ++whole;
    const Read read = read_bytes(bytes.substr(0, length));
    ASSERT_TRUE(read.is_cut_off) << length;
    ASSERT_TRUE(std::ranges::equal(read.events, std::span{events}.first(whole))) << length;
  }
}

TEST_F(BinaryTrace, AnUncommittedRecordAndZerosAreACut) {
  const std::vector<Event> events = random_events(5);
  std::string bytes = bytes_of(events) + std::string(100'000, '\0');
  bytes[bytes_of({events.begin(), events.end() - 1}).size()] = 0;
  const Read read = read_bytes(bytes);
  EXPECT_EQ(read.events.size(), 4U);
  EXPECT_TRUE(read.is_cut_off);
}

TEST_F(BinaryTrace, AnyChangedByteIsReportedAsDamage) {
  const std::vector<Event> events = random_events(20);
  const std::string bytes = bytes_of(events);
  // In the last records, damage can look like a cut.
  const std::size_t end = bytes_of({events.begin(), events.end() - 3}).size();
  for (std::size_t place = bytes_of({}).size(); place < end; ++place) {
    for (const int changed : {0, bytes[place] ^ 0x01, bytes[place] ^ 0x80}) {
      if (static_cast<char>(changed) == bytes[place]) continue;
      std::string damaged = bytes;
      damaged[place] = static_cast<char>(changed);
      ASSERT_THAT([&] { read_bytes(damaged); }, throws_error(ErrorCode::bad_file, "damaged")) << place;
    }
  }
}

TEST_F(BinaryTrace, KindsAndFieldsOfLaterWritersAreSkipped) {
  const auto record = [](char kind, const std::string& payload) {
    std::string bytes = std::string{kind, static_cast<char>(payload.size())} + payload;
    const auto sum = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    return bytes + static_cast<char>(sum) + static_cast<char>(sum >> 8U);
  };
  const Read read = read_bytes(bytes_of({}) + record(40, "a launch") +
                               record(3, "\x10\1\2\3\4\6\7\1\1\1\2\1\5\6\7\x7f\x7f"));
  ASSERT_EQ(read.events.size(), 1U);
  EXPECT_EQ(read.events[0], (Event{Event::Kind::allocate, 1, 2, 3, 4, 3, 7, 1, 1, 1, 2, 1, 5, 6, 7}));
}

TEST_F(BinaryTrace, AReaderThatSkipsPagingStillReadsTheNextRecord) {
  const Event block{.kind = Event::Kind::allocate, .time_ns = 100, .address = 0x7000, .bytes = 8};
  const Event paging{.kind = Event::Kind::paging, .time_ns = 200, .address = 1_GiB, .bytes = 5, .count = 9};
  const Event freed{.kind = Event::Kind::free, .time_ns = 300, .address = 0x7000};
  const std::string without_paging =
      bytes_of({block}) + bytes_of({block, paging, freed}).substr(bytes_of({block, paging}).size());
  EXPECT_EQ(read_bytes(without_paging).events, (std::vector{block, freed}));
}

TEST_F(BinaryTrace, ALaterVersionIsRefusedByName) {
  std::string bytes = bytes_of({});
  bytes.back() = 3;
  EXPECT_THAT([&] { read_bytes(bytes); }, throws_error(ErrorCode::bad_file, "format version 3"));
}

TEST_F(BinaryTrace, ASecondWriterTakesAnotherName) {
  const detail::TraceWriter first{scratch_.path("shared")};
  EXPECT_NE(detail::TraceWriter{first.path()}.path(), first.path());
}

/// Three processes take turns at random.
class RunTrace : public BinaryTrace {
 protected:
  static constexpr std::size_t process_count = 3;

  std::string bytes_of_run(std::size_t count) {
    std::vector<detail::TraceWriter> writers;
    writers.push_back(detail::TraceWriter::create_run(path_));
    while (writers.size() < process_count) writers.push_back(detail::TraceWriter::join_run(path_));
    for (Event& event : random_events(count)) {
      const std::size_t writer = event.bytes % process_count;

      event.text.resize(event.thread % 50 == 1 ? 4096 : event.text.size(), 'x');
      writers[writer].write(event);
      written_.at(writer).push_back(event);
    }
    written_[0].push_back({.kind = Event::Kind::exit});
    writers[0].write(written_[0].back());
    return read_file(path_);
  }

  /// Writers join in the order of their numbers.
  static std::vector<std::vector<Event>> by_process(const Read& read) {
    std::map<std::uint64_t, std::vector<Event>> found;
    for (Event event : read.events) found[std::exchange(event.process, 0)].push_back(event);
    std::vector<std::vector<Event>> lists;
    lists.reserve(found.size());
    for (auto& [process, events] : found) lists.push_back(std::move(events));
    return lists;
  }

  std::string path_ = scratch_.path("run");
  std::vector<std::vector<Event>> written_{process_count};
};

PLIMSOLL_LABEL_SUITE(RunTrace, "skip_tsan");

TEST_F(RunTrace, EachProcessGetsItsEventsBackInOrder) {
  const Read read = read_bytes(bytes_of_run(5000));
  EXPECT_FALSE(read.is_cut_off);
  EXPECT_EQ(by_process(read), written_);
}

TEST_F(RunTrace, ACutGivesTheWholeRecordsBeforeIt) {
  const std::string bytes = bytes_of_run(300);
  const Read whole = read_bytes(bytes);
  for (std::size_t size = 17; size < bytes.size(); size += 331) {
    const Read read = read_bytes(bytes.substr(0, size));
    ASSERT_LE(read.events.size(), whole.events.size());
    ASSERT_TRUE(std::equal(read.events.begin(), read.events.end(), whole.events.begin())) << size;
    ASSERT_TRUE(read.is_cut_off || size % 4096 == 0) << size;
  }
}

TEST_F(RunTrace, APartThatAKilledWriterNeverBeganIsSkipped) {
  const std::string bytes = bytes_of_run(300);
  EXPECT_EQ(by_process(read_bytes(bytes.substr(0, 4096) + std::string(8192, '\0') + bytes.substr(4096))),
            written_);
}

TEST_F(RunTrace, ALostStartOfAPartIsDamage) {
  std::string bytes = bytes_of_run(300);
  bytes[8192] = 0;
  EXPECT_THAT([&] { read_bytes(bytes); }, throws_error(ErrorCode::bad_file, "damaged"));
}

/// Written with format version 2, with one record of each kind. Every later release must read it whole.
TEST(StoredTrace, Version2StillOpens) {
  std::vector<Event> expected{{.kind = Event::Kind::exit, .time_ns = 9000, .count = 3}};
  for (std::uint64_t kind = 1; kind <= 25; ++kind) {
    if (kind == detail::number_of(Event::Kind::part)) continue;
    expected.push_back({static_cast<Event::Kind>(kind), 100 * kind, 1, 2, 3, 4096 * kind, kind, 5, 6, 7, 8, 9,
                        10, 11, 12, "kind " + std::to_string(kind), 2});
  }
  const Read read = read_all(SOURCE_DIRECTORY "/tests/data/version2.trace.gz");
  EXPECT_EQ(read.events, expected);
  EXPECT_FALSE(read.is_cut_off);
}

/// Written by `test_program record` with format version 1. Every later release must read it whole.
TEST(StoredTrace, Version1StillOpens) {
  const Read read = read_all(SOURCE_DIRECTORY "/tests/data/version1.trace");
  using enum Event::Kind;
  using Summary = std::tuple<Event::Kind, std::uint64_t, std::uint64_t, std::string>;
  std::vector<Summary> summaries;
  for (const Event& event : std::span{read.events}.subspan(1)) {
    summaries.emplace_back(event.kind, event.bytes, event.alignment, event.text);
  }
  EXPECT_EQ(read.events.at(0).text, "host:0");
  EXPECT_EQ(summaries, (std::vector<Summary>{{label, 0, 0, "matrix"},
                                             {allocate, 3_MiB, 4096, ""},
                                             {use, 0, 0, ""},
                                             {failure, 1_GiB, 0, ""},
                                             {label, 0, 0, "reservation"},
                                             {allocate, 4_MiB, 0, ""},
                                             {allocate, 100, 0, ""},
                                             {free, 0, 0, ""},
                                             {free, 0, 0, ""},
                                             {free, 0, 0, ""},
                                             {end, 0, 0, ""}}));
  EXPECT_EQ(read.events.at(2).address, read.events.at(10).address);
  EXPECT_FALSE(read.is_cut_off);
}

}  // namespace
}  // namespace plimsoll::test
