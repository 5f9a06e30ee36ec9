#include "library/math/sycl/chain.hpp"

#include <deque>

#include "library/driver/sycl/module/sycl_opencl.hpp"
#include "library/driver/sycl/module/sycl_queue.hpp"

namespace plimsoll::detail::sycl_math {

Chain::Chain(Driver& driver, const Call& call)
    : call_{call},
      queue_{*static_cast<sycl::queue*>(call.stream != nullptr ? call.stream : driver.default_stream())},
      is_ordered_{queue_.is_in_order()},
      is_implied_{is_ordered_} {
  if (call.events != nullptr) after_ = *static_cast<const Events*>(call.events);
  if (call.is_in_order && !is_ordered_) add_barrier();
}

void Chain::finish() {
  if (call_.is_in_order && !is_ordered_) add_barrier();
  if (call_.events != nullptr) {
    static_cast<Events*>(call_.events)->swap(after_);
  } else if (call_.is_in_order) {
    static_cast<SyclQueue&>(queue_).seal();
  }
}

void Chain::add_barrier() {
  then([&](const Events& after) { return static_cast<SyclQueue&>(queue_).barrier(after); });
}

void Chain::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) then([&](const Events& after) { return queue_.memcpy(to, from, bytes, after); });
}

// A host_task that held it would wait for those of other queues, as DPC++ runs them all on one thread.
void Chain::keep_alive(std::shared_ptr<const void> memory) {
  static std::mutex mutex;
  // It is never destroyed, as copies may still run at exit.
  static auto* const kept = new std::deque<std::pair<SyclEvent, std::shared_ptr<const void>>>;
  const std::lock_guard lock{mutex};
  kept->emplace_back(std::make_shared<sycl::event>(after_.back()), std::move(memory));
  // Looking at the two oldest keeps the list short, at a cost that does not grow with the backlog.
  for (int look = 0; look < 2 && !kept->empty(); ++look) {
    if (!has_happened(kept->front().first)) kept->push_back(kept->front());
    kept->pop_front();
  }
}

void Chain::clear(void* start, std::size_t bytes) {
  then([&](const Events& after) { return queue_.memset(start, 0, bytes, after); });
}

void Chain::spell_out() {
  if (is_implied_) add_barrier();
}

void Chain::rejoin() {
  if (is_ordered_) add_barrier();
}

void Chain::wait() {
  spell_out();
  if (queue_.get_backend() == sycl::backend::opencl) {
    sycl_opencl::flush(queue_);
  } else {
    queue_.ext_oneapi_prod();
  }
  for (const sycl::event& event : after_) wait_for(std::make_shared<sycl::event>(event));
}

}  // namespace plimsoll::detail::sycl_math
