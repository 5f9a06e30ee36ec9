#include "support/os/descriptor_server.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "support/base/error.hpp"
#include "support/os/process.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail::os {
namespace {

struct Question {
  std::uint64_t secret = 0;
  Address address = 0;
};

/// One answer as the socket carries it.
struct Envelope {
  explicit Envelope(Range& range) : data{&range, sizeof range} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;
  ~Envelope() = default;

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

/// A socket that the program may close without a word. Its number may then name a file of the program's.
class OwnSocket {
 public:
  explicit OwnSocket(int number) noexcept : number_{number}, inode_{inode_of(number)} {}

  /// The number is negative once it is no longer ours, which fails every call.
  [[nodiscard]] int get() const noexcept { return inode_of(number_) == inode_ ? number_ : -1; }

 private:
  static ino_t inode_of(int number) noexcept {
    struct stat status{};
    return fstat(number, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
  }

  int number_;
  ino_t inode_;
};

/// Makes a socket, and calls bind or connect for the abstract address of `number`. The result is empty on
/// failure.
File socket_at(std::uint64_t number, int (*attach)(int, const sockaddr*, socklen_t)) {
  File made{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "plimsoll-{:016x}", number);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (!made || TEMP_FAILURE_RETRY(attach(made.get(), generic, sizeof address)) != 0) return {};
  return made;
}

bool is_same_user(int connection) {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();
}

// NOLINTBEGIN(clang-analyzer-unix.StdCLibraryFunctions): the calls are meant to fail once the socket is gone.
void answer_questions(OwnSocket connection, std::uint64_t secret, const DescriptorServer::Handler& handler) {
  for (Question question; recv(connection.get(), &question, sizeof question, 0) == sizeof question &&
                          question.secret == secret;) {
    DescriptorServer::Answer answer = handler(question.address);
    if (!answer.file) break;
    Envelope envelope{answer.range};
    cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const int file = answer.file.get();
    std::memcpy(CMSG_DATA(header), &file, sizeof file);
    if (sendmsg(connection.get(), &envelope.message, MSG_NOSIGNAL) < 0) break;
  }
  // A child that was forked meanwhile has the connection too, so to close it would not end it.
  shutdown(connection.get(), SHUT_RDWR);
  close(connection.get());
}
// NOLINTEND(clang-analyzer-unix.StdCLibraryFunctions)

void accept_clients(OwnSocket listener, std::uint64_t secret, const DescriptorServer::Handler& handler) {
  for (int listening = listener.get(); listening >= 0; listening = listener.get()) {
    const int connection = accept4(listening, nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    } else if (!is_same_user(connection) || !attempt([&] {
                 std::thread{answer_questions, OwnSocket{connection}, secret, handler}.detach();
               })) {
      close(connection);
    }
  }
}

}  // namespace

DescriptorServer::DescriptorServer(Handler handler) {
  std::random_device random;
  for (std::uint64_t& word : name_) word = std::uniform_int_distribution<std::uint64_t>{}(random);
  const File bound = socket_at(name_[0], bind);
  if (!bound || listen(bound.get(), SOMAXCONN) != 0)
    fail(ErrorCode::driver_failure, "cannot open a socket to share memory through: {}", std::strerror(errno));

  // A forked child must not keep the socket: once the parent has ended, clients would wait for ever.
  static std::atomic<const OwnSocket*> newest{nullptr};
  const auto* listener = new OwnSocket{fcntl(bound.get(), F_DUPFD_CLOEXEC, 0)};
  if (newest.exchange(listener) == nullptr) on_fork(nullptr, nullptr, [] { close(newest.load()->get()); });

  start_background_thread("plimsoll-share",
                          [socket = *listener, secret = name_[1], handler = std::move(handler)] {
                            accept_clients(socket, secret, handler);
                          });
}

DescriptorClient::DescriptorClient(const DescriptorServer::Name& name)
    : secret_{name[1]}, socket_{socket_at(name[0], connect)} {
  if (!socket_ || !is_same_user(socket_.get())) {
    fail(ErrorCode::invalid_argument,
         "the exporting process cannot be reached: it has ended, is another user's, or is on another machine "
         "or in another network namespace");
  }
}

DescriptorServer::Answer DescriptorClient::ask(Address address) const {
  const Question question{secret_, address};
  DescriptorServer::Answer answer;
  Envelope envelope{answer.range};
  if (TEMP_FAILURE_RETRY(send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL)) < 0 ||
      TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &envelope.message, MSG_CMSG_CLOEXEC)) != sizeof(Range)) {
    fail(ErrorCode::invalid_argument, "the exporting process has freed the block, or has ended");
  }
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (header == nullptr)
    fail(ErrorCode::driver_failure, "this process has too many open files to import a block");
  int file = -1;
  std::memcpy(&file, CMSG_DATA(header), sizeof file);
  answer.file = File{file};
  return answer;
}

}  // namespace plimsoll::detail::os
