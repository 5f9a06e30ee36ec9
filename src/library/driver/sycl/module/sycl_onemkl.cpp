// oneMKL reaches memory only through libsycl. This file puts its own functions in the slots through which
// oneMKL's libraries call libsycl, so the calls of the program and of other libraries stay as they are.

#include <cxxabi.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <plimsoll/sycl_barrier.hpp>
#include <set>
#include <sycl/detail/sycl_mem_obj_allocator.hpp>
#include <sycl/queue.hpp>
#include <tuple>
#include <typeinfo>

#include "library/driver/sycl/module/sycl_runtime.hpp"
#include "library/driver/sycl/onemkl_link.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/library.hpp"
#include "support/os/loaded_binaries.hpp"

namespace plimsoll::detail::sycl_onemkl {
namespace {

using Usm = sycl::usm::alloc;
using Location = const sycl::detail::code_location&;
using Properties = const sycl::property_list&;
using HostAllocator = sycl::detail::SYCLMemObjAllocator;

std::atomic<OnemklAllocator*> allocator{nullptr};
thread_local bool is_claiming_from_pool = false;

/// The function that a hook stands in front of.
template <auto Hook>
std::atomic<void*> original{nullptr};

template <auto Hook, class... Arguments>
auto call_original(Arguments&&... arguments) {
  return reinterpret_cast<decltype(Hook)>(original<Hook>.load())(std::forward<Arguments>(arguments)...);
}

/// Some requests name no queue, and the core knows a device by one.
void* queue_in(const sycl::context& context, const sycl::device& device) {
  static std::mutex mutex;
  static auto& queues = *new std::list<sycl::queue>;  // Like the core's devices, they are never destroyed.
  const std::lock_guard lock{mutex};
  for (sycl::queue& queue : queues) {
    if (queue.get_context() == context && queue.get_device() == device) return &queue;
  }
  return &queues.emplace_back(context, device);
}

/// The arguments of any of SYCL's allocating functions.
struct UsmArguments {
  Usm kind;
  std::size_t alignment = 0;
  std::size_t bytes = 0;
  std::optional<sycl::context> context{};
  std::optional<sycl::device> device{};

  // Of two numbers, the first is the alignment.
  void take(std::size_t number) { alignment = std::exchange(bytes, number); }
  void take(Usm given) { kind = given; }
  void take(const sycl::context& given) { context = given; }
  void take(const sycl::device& given) { device = given; }
  void take(const sycl::queue& queue) {
    context = queue.get_context();
    device = queue.get_device();
  }
  // The properties are only hints.
  void take(Properties /*properties*/) {}
  void take(Location /*location*/) {}

  bool allocate(void*& block) const {
    if (bytes == 0 || kind == Usm::unknown || sycl_runtime::is_gone()) return false;
    OnemklRequest request{.bytes = bytes, .alignment = alignment, .is_lasting = is_claiming_from_pool};
    if (kind != Usm::device) request.kind = kind == Usm::host ? MemoryKind::pinned : MemoryKind::managed;
    request.is_for = [this](NativeStream stream) {
      const auto& queue = *static_cast<const sycl::queue*>(stream);
      return queue.get_context() == context && (kind == Usm::host || queue.get_device() == device);
    };
    if (kind != Usm::host && context && device)
      request.queue = [this] { return queue_in(*context, *device); };
    return allocator.load()->allocate(request, block);
  }
};

template <Usm Kind, class... Arguments>
void* allocate_usm(Arguments... arguments) {
  UsmArguments taken{Kind};
  (taken.take(arguments), ...);
  void* block = nullptr;
  return taken.allocate(block) ? block : call_original<allocate_usm<Kind, Arguments...>>(arguments...);
}

template <class Place>
void free_usm(void* block, const Place& place, Location location) {
  if (!allocator.load()->free(block, {})) call_original<free_usm<Place>>(block, place, location);
}

/// The other libraries free a block only when its work is over. A DFT descriptor does so when it is
/// destroyed, and Intel's driver then keeps the memory for the transforms that are still queued.
void free_dft_usm(void* block, const sycl::queue& queue, Location location) {
  const auto last_use = [copy = queue]() mutable -> std::shared_ptr<void> {
    return sycl_runtime::checked(
        "queue a barrier", [&] { return sycl_runtime::own<sycl::event>(SyclBarriers{copy}.submit(copy)); });
  };
  if (!allocator.load()->free(block, last_use)) call_original<free_dft_usm>(block, queue, location);
}

/// A buffer owns its allocator of host memory, so that is where its charge can live as long as it does.
class ChargedAllocator final : public HostAllocator {
 public:
  ChargedAllocator(std::unique_ptr<HostAllocator> inner, std::shared_ptr<void> charge) noexcept
      : inner_{std::move(inner)}, charge_{std::move(charge)} {}

  void* allocate(std::size_t count) override { return inner_->allocate(count); }
  void deallocate(void* memory, std::size_t count) override { inner_->deallocate(memory, count); }
  [[nodiscard]] std::size_t getValueSize() const override { return inner_->getValueSize(); }
  void setAlignment(std::size_t alignment) override { inner_->setAlignment(alignment); }

 private:
  struct Opened : HostAllocator {
    using HostAllocator::getAllocatorImpl;
  };
  void* getAllocatorImpl() override { return ((*inner_).*&Opened::getAllocatorImpl)(); }

  std::unique_ptr<HostAllocator> inner_;
  std::shared_ptr<void> charge_;
};

/// `Data` is the pointer to the host's data, if the buffer has one.
template <class... Data>
void construct_buffer(void* buffer, Data... data, std::size_t bytes, std::size_t alignment,
                      Properties properties, std::unique_ptr<HostAllocator> host) {
  if (auto charge = sycl_runtime::is_gone() ? nullptr : allocator.load()->count_buffer(bytes))
    host = std::make_unique<ChargedAllocator>(std::move(host), std::move(charge));
  call_original<construct_buffer<Data...>>(buffer, data..., bytes, alignment, properties, std::move(host));
}

/// Some matrix products need zeroed memory, which BLAS takes from a pool that it makes in this call. A
/// mangled name does not tell the result's type, so this passes the registers on as they are.
std::uintptr_t claim_from_pool(void* first, void* second, void* third, void* fourth, void* fifth) {
  is_claiming_from_pool = true;
  const ScopeExit reset{[] { is_claiming_from_pool = false; }};
  return call_original<claim_from_pool>(first, second, third, fourth, fifth);
}

std::string demangled(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> text{abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr),
                                                    std::free};
  return text ? text.get() : symbol;
}

struct Hook {
  void* function;
  std::atomic<void*>* original;
};

template <auto Function>
Hook hook_with() {
  return {reinterpret_cast<void*>(Function), &original<Function>};
}

/// The hooks, by the demangled names of the functions that they stand in front of.
class HookTable {
 public:
  HookTable() {
    add_usm<Usm::device>("_device");
    add_usm<Usm::shared>("_shared");
    add_usm<Usm::host, const sycl::context&>("_host");
    add_usm<Usm::host, const sycl::queue&>("_host");
    add_usm<Usm::unknown, const sycl::queue&, Usm>("");
    add_usm<Usm::unknown, const sycl::device&, const sycl::context&, Usm>("");
    add<free_usm<sycl::queue>, void*, const sycl::queue&, Location>("free");
    add<free_usm<sycl::context>, void*, const sycl::context&, Location>("free");
    add_buffer<>();
    add_buffer<void*>();
    add_buffer<const void*>();
  }

  /// Throws for a function that allocates and has no hook.
  [[nodiscard]] std::optional<Hook> find(std::string_view library, const char* symbol) const {
    const std::string name = demangled(symbol);
    const auto found = hooks_.find(name);
    if (found == hooks_.end()) {
      const std::string_view function = std::string_view{name}.substr(0, name.find('('));
      if (function.ends_with("::zero_pool_claim")) return hook_with<claim_from_pool>();
      for (const std::string_view start :
           {"sycl::_V1::malloc", "sycl::_V1::aligned_alloc", "sycl::_V1::free"}) {
        if (function.starts_with(start))
          fail(ErrorCode::unsupported, "{} calls {}, which Plimsoll cannot redirect", library, name);
      }
      return std::nullopt;
    }
    if (found->second.original == &original<free_usm<sycl::queue>> && library.starts_with("libmkl_sycl_dft"))
      return hook_with<free_dft_usm>();
    return found->second;
  }

 private:
  template <auto Function, class... Parameters>
  void add(const std::string& name) {
    const std::string type = demangled(typeid(void(Parameters...)).name());
    hooks_.emplace("sycl::_V1::" + name + type.substr(type.find('(')), hook_with<Function>());
  }

  template <Usm Kind, class... Parameters>
  void add_allocation(const std::string& name) {
    add<allocate_usm<Kind, Parameters..., Location>, Parameters..., Location>(name);
    add<allocate_usm<Kind, Parameters..., Properties, Location>, Parameters..., Properties, Location>(name);
  }

  template <Usm Kind, class... Place>
  void add_usm(const std::string& suffix) {
    if constexpr (sizeof...(Place) == 0) {
      add_usm<Kind, const sycl::queue&>(suffix);
      add_usm<Kind, const sycl::device&, const sycl::context&>(suffix);
    } else {
      add_allocation<Kind, std::size_t, Place...>("malloc" + suffix);
      add_allocation<Kind, std::size_t, std::size_t, Place...>("aligned_alloc" + suffix);
    }
  }

  template <class... Data>
  void add_buffer() {
    add<construct_buffer<Data...>, Data..., std::size_t, std::size_t, Properties,
        std::unique_ptr<HostAllocator>>("detail::buffer_plain::buffer_plain");
  }

  std::map<std::string, Hook> hooks_;
};

using Slots = std::vector<std::pair<Address, void*>>;

void collect_slots(const os::LoadedBinary& binary, const os::Library& library, Slots& slots) {
  static const HookTable& table = *new HookTable;
  // Demangling is slow, and nearly all of the many symbols are kernels.
  for (const char* start : {"_ZN4sycl3_V1", "_ZN6oneapi3mkl3gpu15zero_pool"}) {
    for (const os::LoadedBinary::Reference& reference : binary.references(start)) {
      if (!reference.is_import && std::string_view{start}.starts_with("_ZN4sycl")) continue;
      const std::optional<Hook> hook = table.find(binary.file_name(), reference.symbol);
      if (!hook) continue;
      // The slot itself may still lead to the loader, which would write over the hook.
      void* const global = os::find_global_symbol(reference.symbol);
      *hook->original = global != nullptr ? global : library.find(reference.symbol);
      // The hooks that free come first, so that no block can reach the runtime's own function.
      const bool frees = std::string_view{reference.symbol}.starts_with("_ZN4sycl3_V14free");
      slots.emplace(frees ? slots.begin() : slots.end(), reference.slot, hook->function);
    }
  }
}

bool redirect() {
  static std::mutex mutex;
  static auto& redirected = *new std::set<std::string>;
  static std::uint64_t load_count = 0;
  const std::lock_guard lock{mutex};
  const std::uint64_t count = os::load_count();
  if (count == load_count) return !redirected.empty();

  std::map<std::string, os::LoadedBinary> found;
  os::any_loaded_binary([&](const os::LoadedBinary& binary) {
    if (binary.file_name().starts_with("libmkl_sycl") && !redirected.contains(binary.name))
      attempt([&] { found.emplace(binary.name, binary); });
    return false;
  });
  Slots slots;
  for (const auto& [path, binary] : found) {
    // The handle keeps the library loaded.
    if (const auto library = os::Library::if_loaded(path.c_str())) collect_slots(binary, library, slots);
  }
  for (const auto& [slot, function] : slots) {
    const auto write = [place = static_cast<void**>(pointer_to(slot)), hook = function] {
      std::atomic_ref{*place}.store(hook);
    };
    if (!os::write_loaded_data({slot, sizeof function}, write))
      fail(ErrorCode::unsupported, "the system does not let Plimsoll redirect oneMKL's allocations");
  }
  for (const auto& [path, binary] : found) redirected.insert(path);
  load_count = count;
  return !redirected.empty();
}

}  // namespace
}  // namespace plimsoll::detail::sycl_onemkl

bool plimsoll_sycl_redirect_onemkl(plimsoll::detail::OnemklAllocator* allocator) {
  plimsoll::detail::sycl_onemkl::allocator = allocator;
  return plimsoll::detail::sycl_onemkl::redirect();
}
