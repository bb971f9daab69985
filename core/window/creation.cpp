// The steps in which the ranks of a window fill their processes' tables.
#include "core/window/creation.hpp"

#include "core/collectives/check.hpp"
#include "core/collectives/collectives.hpp"
#include "core/communicator/sharing.hpp"
#include "core/constructors/construction.hpp"

namespace mpix::core {
namespace {

using namespace rma;

// What all ranks must know of each other's arguments.
struct Survey {
  void merge(const Survey& other) {
    uniform = uniform && other.uniform && shape == other.shape;
    same_flavor = same_flavor && other.same_flavor && flavor == other.flavor;
    alignment = std::max(alignment, other.alignment);
    may_leave_gaps = may_leave_gaps && other.may_leave_gaps;
  }

  Shape shape;
  std::size_t alignment = 1;
  Flavor flavor{};
  bool may_leave_gaps = true;
  bool uniform = true;
  bool same_flavor = true;
};

enum Tag { shapes_tag, mapping_tag };

class Creation {
 public:
  Creation(Communicator& communicator, const WindowArguments& arguments)
      : communicator_(communicator),
        arguments_(arguments),
        survey_{arguments.shape, arguments.alignment, arguments.flavor, arguments.may_leave_gaps} {}

  std::shared_ptr<const Table> make_table() {
    const Subgroup everyone(communicator_);
    run(communicator_, everyone.allreduce(survey_));
    if (!survey_.same_flavor)
      fail(MPI_ERR_RMA_FLAVOR, "the ranks have made different calls to create the window");
    agree(communicator_, local_error_of([&] {
            const auto& roster = communicator_.membership().local;
            table_ =
                share_in_process<Table>(communicator_.context(), roster->count_in_process(), [&] {
                  return std::make_shared<Table>(
                      roster, survey_.flavor,
                      survey_.uniform ? std::optional(survey_.shape) : std::nullopt);
                });
          }));
    if (!survey_.uniform) exchange_shapes();
    try {
      map_memory(true);
    } catch (const Error&) {
      // Without memory that the node shares, its processes can still use packets.
      if (survey_.flavor != Flavor::allocate) throw;
      map_memory(false);
    }
    if (leads()) table_->mapping().close_name();
    return table_;
  }

  Table& table() { return *table_; }

 private:
  bool leads() const { return communicator_.rank() == table_->own_leader(); }

  void broadcast_among(const std::vector<int>& leaders, Tag tag, std::span<std::byte> bytes) {
    const auto position = std::ranges::lower_bound(leaders, communicator_.rank()) - leaders.begin();
    const Subgroup subgroup(communicator_,
                            {static_cast<int>(position), static_cast<int>(leaders.size()),
                             [&](int leader) { return leaders[leader]; }},
                            tag, ContextKind::tagged_construction);
    run(communicator_, subgroup.broadcast(bytes));
  }

  // Only leaders receive, straight into the table, so no endpoint holds a copy of its own.
  void exchange_shapes() {
    const Buffer first =
        communicator_.rank() == 0 ? bytes_at(table_->shapes().data(), sizeof(Shape)) : no_buffer();
    run(communicator_,
        collective(communicator_,
                   {Collective::gather, bytes_at(&arguments_.shape, sizeof(Shape)), first}));
    if (leads())
      broadcast_among(table_->leaders(), shapes_tag, std::as_writable_bytes(table_->shapes()));
  }

  void map_memory(bool for_node) {
    LocalError error;
    if (leads())
      keep_first(error, [&] {
        map_as_leader(for_node ? table_->node_leaders() : std::vector{table_->own_leader()});
      });
    agree(communicator_, error);
  }

  void map_as_leader(const std::vector<int>& leaders) {
    const bool owns = leaders.front() == communicator_.rank();
    const std::size_t alignment =
        survey_.may_leave_gaps ? std::max(survey_.alignment, alignof(Control)) : 1;
    std::size_t bytes = 0;
    std::unique_ptr<net::SharedMapping> mapping;
    const LocalError error = local_error_of([&] {
      if (survey_.flavor == Flavor::shared && leaders.size() < table_->leaders().size())
        fail(MPI_ERR_RMA_SHARED,
             "the ranks are on more than one node; split them with MPI_COMM_TYPE_SHARED");
      bytes = table_->lay_out(leaders, alignment);
      if (owns)
        mapping = net::SharedMapping::create(
            bytes, leaders.size() > 1 ? threads::Reach::node : threads::Reach::process);
    });
    net::SharedMapping::Name name = mapping ? mapping->name() : net::SharedMapping::Name{};
    broadcast_among(leaders, mapping_tag, span_of(name));
    if (error) throw Error(*error);
    if (!owns && name.descriptor >= 0) mapping = net::SharedMapping::open(name, bytes);
    if (!mapping)
      fail(MPI_ERR_RMA_SHARED, "the memory of rank {} cannot be mapped", leaders.front());
    table_->place_in(std::move(mapping));
  }

  Communicator& communicator_;
  const WindowArguments& arguments_;
  Survey survey_;
  std::shared_ptr<Table> table_;
};

}  // namespace

Window& create_window(Communicator& parent, const WindowArguments& arguments,
                      const LocalError& local_error) {
  Communicator& communicator = congruent(parent, local_error);
  std::unique_ptr<Window> window;
  try {
    Creation creation(communicator, arguments);
    auto table = creation.make_table();
    // Once all have agreed, every rank can be accessed.
    agree(communicator, local_error_of([&] {
            creation.table().expose(communicator.rank(), arguments.base);
            window = std::make_unique<Window>(communicator, std::move(table));
          }));
  } catch (...) {
    if (!window) communicator.release();
    // Without its route, which leads to a communicator that the user never sees.
    throw Error(current_error());
  }
  return *window.release();
}

void free_window(Window& window, LocalError local_error) {
  keep_first(local_error, [&] { window.epochs().require_closed(); });
  keep_first(local_error, [&] { window.origin().complete_all(true); });
  {
    const WindowWait wait(window, WindowWait::Reason::free);
    const auto check = CollectiveCheck::pass(window.communicator());
    agree(window.communicator(), local_error);
  }
  // No origin touches this rank's memory any more, so a delete callback may free it.
  agree(window.communicator(),
        local_error_of([&] { window.attributes.erase_all(window.handle()); }));
  delete &window;
}

}  // namespace mpix::core
