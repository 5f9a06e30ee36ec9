#include "common/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace plimsoll::test {

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "plimsoll-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error{"cannot make " + pattern};
  folder_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& contents) const {
  gzFile file = gzopen(path(name).c_str(), name.ends_with(".gz") ? "wb" : "wbT");
  gzfwrite(contents.data(), 1, contents.size(), file);
  gzclose(file);
  return path(name);
}

std::string read_file(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream{path}.rdbuf();
  return contents.str();
}

Finished run_program(std::vector<std::string> command, const std::vector<std::string>& environment) {
  command.insert(command.begin(), environment.begin(), environment.end());
  command.insert(command.begin(), "env");
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  const Scratch scratch;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch.path("out").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, scratch.path("err").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "env", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  rusage usage{};
  if (error != 0 || wait4(child, &status, 0, &usage) != child)
    throw std::runtime_error{"cannot run a program"};
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(scratch.path("out")),
          read_file(scratch.path("err")), static_cast<std::size_t>(usage.ru_maxrss) * 1024};
}

}  // namespace plimsoll::test
