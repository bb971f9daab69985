// The process's static endpoints and their bindings.
#include "core/models/static_model.hpp"

#include "core/communicator/origins.hpp"
#include "core/diagnosis/attachments.hpp"
#include "core/messages/send_buffer.hpp"
#include "core/runtime.hpp"
#include "threads/placement.hpp"

namespace mpix::core {
namespace {

struct StaticEndpoints {
  explicit StaticEndpoints(std::size_t count) : bindings(count), send_buffers(count) {}
  std::vector<Binding> bindings;
  std::vector<SendBuffer> send_buffers;
};

std::atomic<StaticEndpoints*> created{nullptr};

const Binding& binding_of(int endpoint) {
  const StaticEndpoints* all = created.load();
  if (all == nullptr || endpoint < 0 || endpoint >= static_cast<int>(all->bindings.size())) {
    fail(MPI_ERR_ARG, "the handle is not one that MPIX_Endpoint_create returned");
  }
  return all->bindings[endpoint];
}

void free_static_endpoints() {
  // Buffered messages still refer to their buffers, so those outlive the endpoints.
  static const StaticEndpoints* kept = nullptr;
  kept = created.exchange(nullptr);
  binding = {};
  for (const Binding& each : kept->bindings) {
    for (Communicator* communicator : {each.self, each.process, each.tworld}) {
      if (communicator != nullptr) communicator->release();
    }
  }
}

}  // namespace

void create_static_endpoints(const Parent& world, const CreationArguments& arguments) {
  if (created.load() != nullptr)
    fail(error_class_endpoints, "the endpoints have been created already");
  const NewEndpoints made = create_endpoints(world, arguments);
  const auto handler = ErrorHandler::of_base(MPI_COMM_WORLD);
  const auto self_handler = ErrorHandler::of_base(MPI_COMM_SELF);
  const auto process = Roster::slice(*made.first.local, made.first.rank, arguments.count);
  const Context context = runtime().new_contexts(arguments.count);
  const auto origins = std::make_shared<Origins>();
  origins->add(arguments.count);

  auto all = std::make_unique<StaticEndpoints>(arguments.count);
  for (int i = 0; i < arguments.count; ++i) {
    Endpoint& endpoint = *made.endpoints[i];
    Binding& each = all->bindings[i];
    each.tworld = &Communicator::create(endpoint, made.membership(i), handler, tworld_handle);
    each.process = &Communicator::create(endpoint, {context, i, process, nullptr, origins}, handler,
                                         process_handle);
    // The ur-endpoint is the base's process, with its MPI_COMM_SELF and its buffer.
    if (i == 0) continue;
    const auto alone = Roster::slice(*process, i);
    each.self = &Communicator::create(endpoint, {context_after(context, i), 0, alone, nullptr},
                                      self_handler, MPI_COMM_SELF);
    each.send_buffer = &all->send_buffers[i];
  }
  created = all.release();
  runtime().at_finalize(free_static_endpoints);
}

void attach_thread(int endpoint) {
  const Binding& wanted = binding_of(endpoint);
  if (binding.process != nullptr && binding.process != wanted.process) {
    fail(error_class_endpoints, "this thread holds endpoint {} already: detach it first",
         binding.process->rank());
  }
  binding = wanted;
  note_attachment(binding.process->endpoint().card().address);
  threads::bind_thread(wanted.process->endpoint().home());
}

void detach_thread(int endpoint) {
  if (binding.process != binding_of(endpoint).process) {
    fail(error_class_endpoints, "this thread is not attached to endpoint {}", endpoint);
  }
  note_detachment(binding.process->endpoint().card().address);
  binding = {};
}

void become_ur_endpoint() {
  if (created.load() != nullptr) binding = binding_of(0);
}

void delete_static_self_attributes() {
  if (created.load() == nullptr) return;
  for (const Binding& each : created.load()->bindings) {
    binding = each;
    if (each.self != nullptr) each.self->attributes.discard(MPI_COMM_SELF);
  }
  become_ur_endpoint();
}

Communicator& resolve_unattached(MPI_Comm handle, Use use) {
  const char* name = handle == tworld_handle ? "MPIX_COMM_TWORLD" : "MPIX_COMM_PROCESS";
  if (created.load() == nullptr)
    fail(MPI_ERR_COMM, "{} exists only after MPIX_Endpoint_create", name);
  Communicator& first = handle == tworld_handle ? *binding_of(0).tworld : *binding_of(0).process;
  if (use == Use::size) return first;
  throw RoutedError(
      {error_class_endpoints,
       fmt::format("this thread has no rank in {}: attach it first, with MPIX_Thread_attach",
                   name)},
      handle, first.error_handler());
}

}  // namespace mpix::core
