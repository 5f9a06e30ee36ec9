// CUDA's executable graphs. To a pager a graph is one command, which touches all that its nodes do.

#include <algorithm>
#include <map>
#include <memory>

#include "tracer/hooks/cuda/memory/bounds.hpp"
#include "tracer/hooks/cuda/paging/submissions.hpp"

namespace plimsoll::tracer::cuda {
namespace {

struct GraphContents {
  Words words;
  std::vector<detail::Range> ranges;
};

struct ExecutableGraphs {
  std::mutex mutex;
  std::map<cu::Handle, std::shared_ptr<const GraphContents>> by_handle;
};
constexpr auto* executable_graphs = never_destroyed<ExecutableGraphs>;

std::vector<cu::Handle> nodes_of(cu::Handle graph) {
  std::size_t count = 0;
  if (real::graph_nodes(graph, nullptr, &count) != cu::success || count == 0) return {};
  std::vector<cu::Handle> nodes(count);
  if (real::graph_nodes(graph, nodes.data(), &count) != cu::success) return {};
  return nodes;
}

void add_nodes(GraphContents& contents, cu::Handle graph) {
  for (cu::Handle node : nodes_of(graph)) {
    int type = -1;
    real::node_type(node, &type);
    if (cu::KernelNode launch; type == cu::node_kernel && real::kernel_node(node, &launch) == cu::success) {
      add_words(contents.words,
                {launch.function != nullptr ? launch.function : launch.kernel, launch.each, launch.extra});
    } else if (cu::Copy3D copy; type == cu::node_copy && real::copy_node(node, &copy) == cu::success) {
      std::ranges::copy(reach_of_volume(&copy), std::back_inserter(contents.ranges));
    } else if (cu::FillNode fill; type == cu::node_fill && real::fill_node(node, &fill) == cu::success) {
      contents.ranges.push_back(rows_at(fill.start, fill.width * fill.element_bytes, fill.rows, fill.pitch));
    } else if (cu::Handle child = nullptr;
               type == cu::node_graph && real::child_graph(node, &child) == cu::success) {
      add_nodes(contents, child);
    }
  }
}

/// A change to a single node is not followed. That can only cost speed.
Status note_contents(Status status, const cu::Handle* executable, cu::Handle graph) {
  if (status != cu::success || executable == nullptr || !pagers::exist()) return status;
  const auto contents = std::make_shared<GraphContents>();
  {
    const HiddenCalls hidden{tracker().api};
    add_nodes(*contents, graph);
  }
  auto& [words, ranges] = *contents;
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
  words.shrink_to_fit();
  std::erase_if(ranges, [](detail::Range range) { return range.bytes == 0; });
  const std::lock_guard lock{executable_graphs().mutex};
  executable_graphs().by_handle[*executable] = contents;
  return status;
}

template <class... Rest>
Status instantiate_graph(const Next& next, cu::Handle* made, cu::Handle graph, Rest... /*rest*/) {
  return note_contents(tracker().create(next, Event::Object::graph, made), made, graph);
}

template <class... Rest>
Status update_graph(const Next& next, cu::Handle executable, cu::Handle graph, Rest... /*rest*/) {
  return note_contents(next(), &executable, graph);
}

Status destroy_executable(const Next& next, cu::Handle executable) {
  {
    const std::lock_guard lock{executable_graphs().mutex};
    executable_graphs().by_handle.erase(executable);
  }
  return tracker().destroy(next, Event::Object::graph, executable);
}

/// Graphs that its kernels launch on the device are part of its work, so the gate waits for them too.
Status launch_graph(const Next& next, cu::Handle executable, cu::Handle handle) {
  const auto submit = [&] { return tracker().submit_named(next, handle); };
  if (!is_shown_to_pagers(next, handle)) return submit();
  detail::Submission submission{.kernel = detail::address_of(executable)};
  std::shared_ptr<const GraphContents> contents;
  {
    auto& [mutex, by_handle] = executable_graphs();
    const std::lock_guard lock{mutex};
    if (const auto known = by_handle.find(executable); known != by_handle.end()) contents = known->second;
  }
  if (contents) {
    submission.words = {contents->words.data(), contents->words.size()};
    submission.ranges = contents->ranges;
  }
  return show_and_submit(next, handle, submission, std::cref(submit));
}

constexpr auto* instantiate_with_log = instantiate_graph<cu::Handle*, char*, std::size_t>;
constexpr auto* instantiate_with_flags = instantiate_graph<std::uint64_t>;
constexpr auto* instantiate_with_options = instantiate_graph<void*>;
constexpr auto* update_with_node = update_graph<cu::Handle*, int*>;
constexpr auto* update_with_details = update_graph<void*>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuGraphInstantiate, , 10000, instantiate_with_log);
PLIMSOLL_CUDA_HOOK(cuGraphInstantiate, _v2, 11000, instantiate_with_log);
PLIMSOLL_CUDA_HOOK(cuGraphInstantiateWithFlags, , 11040, instantiate_with_flags);
PLIMSOLL_CUDA_STREAM_HOOK(cuGraphInstantiateWithParams, , _ptsz, 12000, instantiate_with_options);
PLIMSOLL_CUDA_HOOK(cuGraphExecUpdate, , 10020, update_with_node);
PLIMSOLL_CUDA_HOOK(cuGraphExecUpdate, _v2, 12000, update_with_details);
PLIMSOLL_CUDA_HOOK(cuGraphExecDestroy, , 10000, destroy_executable);
PLIMSOLL_CUDA_STREAM_HOOK(cuGraphLaunch, , _ptsz, 10000, launch_graph);

}  // namespace plimsoll::tracer::cuda
