// Blocks, copies, buffers and jobs through C++.

#include <plimsoll/job.hpp>
#include <plimsoll/pmr.hpp>
#include <vector>

#include "race.hpp"

namespace bench {
namespace {

namespace pl = plimsoll;

void race_blocks(const pl::Stream& stream, const BenchPeer& peer, std::size_t bytes) {
  const pl::Device device = stream.device();
  const auto theirs = [&] { peer.release(peer.allocate(bytes)); };
  const auto with = [&](std::string_view name, const pl::AllocateOptions& options) {
    race(
        name, bytes, peer.allocate_name,
        [&] { device.deallocate(device.allocate(bytes, stream, options), stream); }, theirs);
  };
  with("allocate and free", {});
  with("allocate with a label and free", {.label = "label"});
  const pl::Arena arena = device.reserve(bytes);
  with("allocate in an arena and free", {.arena = &arena});
  race(
      "Array", bytes, peer.allocate_name, [&] { const pl::Array<char> array{device, bytes, stream}; },
      theirs);
  if (!device.info().name.starts_with("host:")) return;
  pl::PmrResource resource{device};
  const auto use = [bytes](std::pmr::memory_resource* each) {
    return [=] { each->deallocate(each->allocate(bytes), bytes); };
  };
  race("PmrResource", bytes, "new_delete_resource", use(&resource), use(std::pmr::new_delete_resource()));
}

void race_copies(const pl::Stream& stream, const BenchPeer& peer, std::size_t bytes) {
  const pl::Device device = stream.device();
  pl::Array<char> first{device, bytes, stream};
  pl::Array<char> second{device, bytes, stream};
  std::vector<char> on_host(bytes, 1);
  const auto copy = [&](std::string_view name, char* to, const char* from) {
    race(
        name, bytes, peer.copy_name, [&] { stream.copy(to, from, bytes), stream.synchronize(); },
        [&] { peer.copy(to, from, bytes); });
  };
  copy("copy to the device and wait", first.data(), on_host.data());
  copy("copy on the device and wait", second.data(), first.data());
  copy("copy to the host and wait", on_host.data(), second.data());
  race(
      "fill and wait", bytes, peer.fill_name,
      [&] { stream.fill(first.data(), char{1}, bytes), stream.synchronize(); },
      [&] { peer.fill(first.data(), bytes); });

  race(
      "Buffer::copy_of, read on the device", bytes, peer.copy_name,
      [&] {
        const auto buffer = pl::Buffer<char>::copy_of(on_host.data(), bytes);
        const auto view = buffer.read(stream);
        stream.synchronize();
      },
      [&] {
        void* block = peer.allocate(bytes);
        peer.copy(block, on_host.data(), bytes);
        peer.release(block);
      });
  auto buffer = pl::Buffer<char>::uninitialized(bytes, stream);
  race(
      "Buffer, filled on the device and read on the host", bytes, peer.fill_name,
      [&] {
        stream.fill(buffer.write(stream).data(), char{1}, bytes);
        const auto view = buffer.read_host();
      },
      [&] {
        peer.fill(first.data(), bytes);
        if (!device.info().host_accessible) peer.copy(on_host.data(), first.data(), bytes);
      });
}

void race_job(const pl::Stream& stream, const BenchPeer& peer, std::size_t bytes) {
  pl::Job job{stream.device()};
  const auto filled = job.temporary<char>("filled", bytes);
  const auto copied = job.output<char>("copied", bytes);
  job.fill(stream, filled, char{1});
  job.copy(stream, copied, filled);
  job.reserve(stream);
  pl::Array<char> own{stream.device(), bytes, stream};
  race(
      "Job of a fill and a copy, with its wait", bytes, peer.copy_name,
      [&] { job.run(stream), stream.synchronize(); },
      [&] { peer.fill(own.data(), bytes), peer.copy(job.data(copied), own.data(), bytes); });
}

}  // namespace

void race_memory(const pl::Stream& stream, const BenchPeer& peer) {
  for (const std::size_t bytes : {std::size_t{4} << 10U, std::size_t{64} << 20U}) {
    race_blocks(stream, peer, bytes);
    race_copies(stream, peer, bytes);
    race_job(stream, peer, bytes);
  }
}

}  // namespace bench
