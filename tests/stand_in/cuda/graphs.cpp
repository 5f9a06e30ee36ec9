#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

constexpr int capture_status_invalidated = 2;

/// What the handles of graphs, of executable graphs and of user objects point to.
using GraphHandle = std::shared_ptr<Graph>;
using ObjectHandle = std::shared_ptr<void>;

int status_of(const Stream& stream) {
  if (stream.capture() == nullptr) return cu::capture_status_none;
  return stream.capture()->is_ruined ? capture_status_invalidated : cu::capture_status_active;
}

Node& node_of(cu::Handle handle, int type) {
  Node& node = *static_cast<Node*>(handle);
  require(node.type == type);
  return node;
}

}  // namespace

void ruin(Capture& capture, cu::Result result) {
  capture.is_ruined = true;
  throw Failure{result};
}

void submit(Stream& stream, const Work& work) {
  Capture* capture = stream.capture();
  if (capture == nullptr) {
    stream.context->gpu.enqueue(*stream.queue, work.run, work.accesses);
  } else if (capture->is_ruined) {
    throw Failure{capture_invalidated};
  } else {
    capture->graph->nodes.push_back(work);
  }
}

void describe_node(Stream& stream, Node node) {
  if (Capture* capture = stream.capture()) capture->graph->described.push_back(std::move(node));
}

cu::Result cuGraphGetNodes(cu::Handle graph, cu::Handle* nodes, std::size_t* count) {
  return entry([&] {
    std::list<Node>& described = (*static_cast<GraphHandle*>(graph))->described;
    if (nodes != nullptr) {
      require(*count >= described.size());
      for (Node& node : described) *nodes++ = &node;
    }
    *count = described.size();
  });
}

cu::Result cuGraphNodeGetType(cu::Handle node, int* type) {
  return entry([&] { *type = static_cast<const Node*>(node)->type; });
}

cu::Result cuGraphKernelNodeGetParams_v2(cu::Handle handle, cu::KernelNode* launch) {
  return entry([&] {
    Node& node = node_of(handle, cu::node_kernel);
    *launch = {.function = node.kernel, .each = node.arguments.data()};
  });
}

cu::Result cuGraphMemcpyNodeGetParams(cu::Handle handle, cu::Copy3D* copy) {
  return entry([&] {
    const Node& node = node_of(handle, cu::node_copy);
    *copy = {{.device = node.from}, {.device = node.to.address}, node.to.bytes, 1, 1};
  });
}

cu::Result cuGraphMemsetNodeGetParams(cu::Handle handle, cu::FillNode* fill) {
  return entry([&] {
    const Range range = node_of(handle, cu::node_fill).to;
    *fill = {.start = range.address, .element_bytes = 1, .width = range.bytes, .rows = 1};
  });
}

/// A graph that is launched in a capture adds its own nodes here, so none is a graph.
cu::Result cuGraphChildGraphNodeGetGraph(cu::Handle /*node*/, cu::Handle* /*graph*/) { return invalid_value; }

cu::Result cuStreamBeginCapture_v2(cu::Handle handle, int mode) {
  return entry([&] {
    Stream& stream = stream_of(handle);
    if (&stream == &stream.context->legacy || stream.capture() != nullptr) throw Failure{capture_unsupported};
    stream.joined = std::make_shared<Capture>(Capture{++state().last_id, mode});
    state().captures.insert(stream.joined.get());
  });
}

cu::Result cuStreamEndCapture(cu::Handle handle, cu::Handle* graph) {
  return entry([&] {
    Capture* capture = stream_of(handle).capture();
    if (capture == nullptr) throw Failure{invalid_value};
    capture->has_ended = true;
    state().captures.erase(capture);
    GraphHandle made = std::move(capture->graph);
    *graph = capture->is_ruined ? nullptr : new GraphHandle{std::move(made)};
    if (capture->is_ruined) throw Failure{capture_invalidated};
  });
}

cu::Result cuStreamIsCapturing(cu::Handle handle, int* status) {
  return entry([&] { *status = status_of(stream_of(handle)); });
}

cu::Result cuStreamGetCaptureInfo_v2(cu::Handle handle, int* status, std::uint64_t* id, cu::Handle* graph,
                                     const cu::Handle** /*dependencies*/, std::size_t* /*dependency_count*/) {
  return entry([&] {
    const Stream& stream = stream_of(handle);
    *status = status_of(stream);
    if (*status != cu::capture_status_active) return;
    *id = stream.capture()->id;
    *graph = &stream.capture()->graph;
  });
}

cu::Result cuUserObjectCreate(cu::Handle* object, void* data, cu::HostFunction destroy,
                              unsigned /*references*/, unsigned flags) {
  return entry([&] {
    if (flags != cu::user_object_no_destructor_sync) throw Failure{invalid_value};
    *object = new ObjectHandle{data, [destroy](void* owned) { run_as_callback(destroy, owned); }};
  });
}

cu::Result cuUserObjectRelease(cu::Handle object, unsigned /*references*/) {
  return entry([&] { delete static_cast<ObjectHandle*>(object); });
}

cu::Result cuGraphRetainUserObject(cu::Handle graph, cu::Handle object, unsigned /*references*/,
                                   unsigned flags) {
  return entry([&] {
    auto* handle = static_cast<ObjectHandle*>(object);
    (*static_cast<GraphHandle*>(graph))->user_objects.push_back(*handle);
    if (flags == cu::graph_user_object_move) delete handle;
  });
}

cu::Result cuGraphInstantiateWithFlags(cu::Handle* executable, cu::Handle graph, std::uint64_t /*flags*/) {
  return entry([&] { *executable = new GraphHandle{*static_cast<GraphHandle*>(graph)}; });
}

cu::Result cuGraphLaunch(cu::Handle executable, cu::Handle handle) {
  return entry([&] {
    const GraphHandle& graph = *static_cast<GraphHandle*>(executable);
    for (const Work& node : graph->nodes) submit(stream_of(handle), node);
    submit(stream_of(handle), {[graph] {}});  // A launch keeps the graph's user objects until it has run.
  });
}

cu::Result cuGraphExecDestroy(cu::Handle executable) { return cuGraphDestroy(executable); }

cu::Result cuGraphDestroy(cu::Handle graph) {
  return entry([&] { delete static_cast<GraphHandle*>(graph); });
}

}  // namespace plimsoll::test
