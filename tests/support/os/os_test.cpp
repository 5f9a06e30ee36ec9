#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "common/process.hpp"
#include "common/rig.hpp"
#include "support/os/library.hpp"
#include "support/os/mapped_file.hpp"
#include "support/os/programs/child_process.hpp"
#include "support/os/programs/executable.hpp"

namespace plimsoll::test {
namespace {

namespace os = detail::os;
using namespace std::chrono_literals;

TEST(Loader, TellsAMissingLibraryFromABrokenOne) {
  const Scratch scratch;
  os::LoadFailure failure;
  EXPECT_FALSE(os::Library::load("libno_such_library.so", failure));
  EXPECT_FALSE(failure.is_installed);
  EXPECT_FALSE(os::Library::load(scratch.write("libbroken.so", "text"), failure));
  EXPECT_TRUE(failure.is_installed);
  EXPECT_THAT(failure.reason, testing::HasSubstr("libbroken.so"));
}

TEST(Loader, LeavesNoErrorForTheProgramToFind) {
  const auto library = os::Library::if_loaded("libc.so.6");
  EXPECT_NE(library.find("getpid"), nullptr);
  EXPECT_EQ(library.find("no_such_symbol"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
  EXPECT_EQ(os::Library::if_loaded("libno_such_library.so").find("getpid"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
}

TEST(KeptFile, LeavesANumberAloneThatTheProgramHasReused) {
  const Scratch scratch;
  const os::File programs = os::open_for_writing(scratch.path("theirs"), os::Opening::create_if_missing);
  os::File reused;
  {
    os::KeptFile kept;
    kept.reset(os::open_for_writing(scratch.path("ours"), os::Opening::create_if_missing));
    ASSERT_NE(kept.if_open(), nullptr);
    reused = os::File{dup2(programs.get(), kept.if_open()->get())};
    EXPECT_EQ(kept.if_open(), nullptr);
  }
  EXPECT_EQ(reused.identity(), programs.identity());
}

TEST(ChildProcess, WhatItSentSurvivesItsCrashOrItsLimit) {
  const std::string text(100'000, 'x');
  const auto crash = [&](const os::ChildProcess& parent) {
    parent.send_text(text);
    std::raise(SIGSEGV);
    parent.send_text("more");
  };
  EXPECT_TRUE(os::output_of_child(crash, 60s) == text);
  const auto hang = [](const os::ChildProcess& parent) {
    parent.send_text("begun");
    pause();
  };
  EXPECT_EQ(os::output_of_child(hang, 500ms), "begun");
}

TEST(Executable, ACutBinaryIsReadOnlyWithinItsEnd) {
  const Scratch scratch;
  const std::string whole = read_file("/bin/sh");
  EXPECT_FALSE(os::find_preload_obstacle("/bin/sh"));
  EXPECT_TRUE(os::build_id_of("/bin/sh"));
  EXPECT_FALSE(os::build_id_of(scratch.write("text", "no binary")));
  for (std::size_t size = 4; size < 1024; size += 51) {
    const std::string path = scratch.write("cut", whole.substr(0, size));
    EXPECT_TRUE(os::is_binary(path));
    const std::string id = os::build_id_of(path).value_or("");
    EXPECT_TRUE(id.empty() || id == os::build_id_of("/bin/sh")) << size;
  }
}

}  // namespace
}  // namespace plimsoll::test
