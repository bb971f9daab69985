// The rules that give each parameter its values.
#include "tests/arguments/scene.hpp"

#include <climits>
#include <cstring>
#include <tuple>

namespace {

// A scene has a receive posted with the first tag, and a message waiting with the second.
constexpr int send_tag = 1;
constexpr int receive_tag = 2;
constexpr int nonsense = -77;

constexpr const char* counts =
    "*count *counts n ndims nnodes partitions length *degree degrees max* *blocklength* size "
    "insize "
    "outsize num_threads my_num_ep dims *_sizes *_gsizes *_subsizes *_psizes";
constexpr const char* ranks =
    "dest source root rank parent_rank *_leader direction partition partition_* *_of_partitions "
    "ranks ranks1 ranges sources destinations edges";
constexpr const char* handle_types =
    "MPI_Comm MPI_Datatype MPI_Errhandler MPI_Group MPI_Info MPI_Message MPI_Op MPI_Request";
// These may be null.
constexpr const char* optional = "extra_state *copy*_fn *delete*_fn";

void do_nothing() {}

// For operations that a scene leaves pending.
Word lasting_buffer(bool for_sending) {
  static std::array<std::array<std::int64_t, 1024>, 2> buffers;
  return reinterpret_cast<Word>(buffers[for_sending ? 1 : 0].data());
}

template <class... Parameters, class... Arguments>
auto make(int (*constructor)(Parameters...), Arguments... arguments) {
  std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>>
      handle{};
  if (constructor(arguments..., &handle) != MPI_SUCCESS) std::abort();
  return handle;
}

MPI_Datatype new_datatype() { return make(MPI_Type_vector, 2, 1, 2, MPI_INT); }
MPI_Op new_op() {
  return make(
      MPI_Op_create, [](void*, void*, int*, MPI_Datatype*) {}, 1);
}

class MistakeList {
 public:
  MistakeList(const Call& call, std::size_t position, std::vector<Mistake>& all)
      : call_(call), parameter_(call.parameters[position]), position_(position), all_(all) {}

  void add_all() {
    if (parameter_.pointer && !may_be_null())
      add("a null pointer", [](Scene& /*scene*/) { return 0; });
    if (!is_read()) return;
    if (is_among(parameter_.type, "int MPI_Count MPI_Aint")) {
      add_numbers();
    } else {
      add_handles();
    }
  }

 private:
  bool may_be_null() const {
    if (parameter_.named("attribute_val")) return !call_.named("*get*");
    if (parameter_.named("destructor_fn")) return call_.named("Op_*");
    if (parameter_.type == "MPI_Status" && MPI_STATUS_IGNORE == nullptr)
      return !call_.named("Status_* Get_* Test_cancelled");
    // Rank 0 has no result.
    if (parameter_.named("recvbuf") && call_.named("Exscan* Iexscan")) return true;
    if (parameter_.named("buf") && call_.named("File_*_end")) return true;
    return parameter_.named(optional) || call_.named("Free_mem");
  }

  bool is_read() const {
    if (!parameter_.pointer || parameter_.constant) return true;
    if (parameter_.named("ranges array_of_requests")) return true;
    if (parameter_.named("message")) return call_.named("*recv");
    return call_.named("*free* *disconnect *commit Wait Test Start Cancel") && position_ == 0;
  }

  void add_numbers() {
    const bool rank = parameter_.named(ranks);
    if (rank || parameter_.named(counts) ||
        parameter_.named("*tag color split_type order *weights"))
      add_value("a negative number", nonsense);
    if (rank || (parameter_.named("n") && call_.named("Group_*cl Info_*")))
      add_value("INT_MAX", INT_MAX);
    if (parameter_.named("*keyval")) {
      add_value("MPI_KEYVAL_INVALID", MPI_KEYVAL_INVALID);
      add_other_kind(MPI_INT);
    }
  }

  void add_handles() {
    const std::string& type = parameter_.type;
    // Since MPI 4.1 a null handle has a name.
    const bool null_is_bad = !call_.named("*_get_name");
    if (type == "MPI_Comm" && null_is_bad) add_value("MPI_COMM_NULL", MPI_COMM_NULL);
    if (type == "MPI_Group") add_value("MPI_GROUP_NULL", MPI_GROUP_NULL);
    if (type == "MPI_Datatype" && null_is_bad) add_value("MPI_DATATYPE_NULL", MPI_DATATYPE_NULL);
    if (type == "MPI_Op") add_value("MPI_OP_NULL", MPI_OP_NULL);
    if (type == "MPI_Message") add_value("MPI_MESSAGE_NULL", MPI_MESSAGE_NULL);
    if (is_among(type, "MPI_Comm MPI_Group MPI_Op MPI_Info MPI_Request MPI_Message MPI_Errhandler"))
      add_other_kind(MPI_INT);
    if (type == "MPI_Datatype") add_other_kind(MPI_SUM);
    // The base's own calls cannot tell that a datatype or op was freed.
    const bool on_endpoint = call_.takes("MPI_Comm MPI_Message MPI_File MPI_Win");
    if (is_among(type, "MPI_Comm MPI_Group MPI_Info MPI_Request MPI_Message") ||
        (on_endpoint && is_among(type, "MPI_Datatype MPI_Op"))) {
      add_made("a freed handle", [type](Scene& scene) { return scene.freed(type); });
    }
    if (on_endpoint && type == "MPI_Datatype" && !call_.named("File_get_type_extent"))
      add_made("an uncommitted datatype", [](Scene& /*scene*/) { return word(new_datatype()); });
  }

  void add(const std::string& what, std::function<Word(Scene&)> value) {
    all_.push_back({what + " in " + parameter_.name, position_, std::move(value)});
  }
  void add_made(const std::string& what, const std::function<Word(Scene&)>& value) {
    add(what, [parameter = parameter_, value](Scene& scene) {
      return parameter.pointer ? scene.array_of(parameter, value(scene)) : value(scene);
    });
  }
  void add_value(const std::string& what, auto value) {
    add_made(what, [value](Scene& /*scene*/) { return word(value); });
  }

  // Where handles are pointers, the compiler refuses this mistake.
  void add_other_kind(auto handle) {
    if (std::is_integral_v<MPI_Comm>) add_value("a handle of another kind", handle);
  }

  const Call& call_;
  const Parameter& parameter_;
  std::size_t position_;
  std::vector<Mistake>& all_;
};

}  // namespace

std::vector<Mistake> mistakes_for(const Call& call) {
  std::vector<Mistake> all;
  for (std::size_t position = 0; position < call.parameters.size(); ++position)
    MistakeList(call, position, all).add_all();
  add_file_mistakes(call, all);
  add_window_mistakes(call, all);
  return all;
}

Scene::Scene(const Call& call, const Side& side) : call_(call), side_(side) {
  const int zero = 0;
  const int one = 1;
  if (call.named("Cart* *eighbor_all*")) {
    own_ = make(MPI_Cart_create, side.alone, 1, &one, &one, 0);
  } else if (call.named("Graph*")) {
    own_ = make(MPI_Graph_create, side.alone, 1, &one, &zero, 0);
  } else {
    own_ = make(MPI_Dist_graph_create_adjacent, side.alone, 1, &zero, &one, 1, &zero, &one,
                MPI_INFO_NULL, 0);
  }
  MPI_Irecv(arrays_.emplace_back().data(), 1, MPI_INT, 0, send_tag, own_, &receive_);
  MPI_Send(&one, 1, MPI_INT, 0, receive_tag, own_);
  if (call.named("File_*")) file.emplace(call, own_);
  if (call.takes("MPI_Win")) window.emplace(call, own_);
}

Scene::~Scene() {
  window.reset();
  MPI_Cancel(&receive_);
  MPI_Wait(&receive_, MPI_STATUS_IGNORE);
  MPI_Comm_free(&own_);
}

int Scene::play(const Mistake* mistake) {
  std::vector<Word> arguments;
  arguments.reserve(call_.parameters.size());
  for (const Parameter& parameter : call_.parameters) arguments.push_back(good_argument(parameter));
  if (mistake != nullptr) arguments[mistake->position] = mistake->value(*this);
  return call_.invoke(arguments.data());
}

Word Scene::array_of(const Parameter& parameter, Word value) {
  auto& array = arrays_.emplace_back();
  const bool wide = is_among(parameter.type, "MPI_Count MPI_Aint") ||
                    (std::is_pointer_v<MPI_Comm> && is_among(parameter.type, handle_types));
  const auto narrow = static_cast<std::uint32_t>(value);
  array.fill(wide ? value : static_cast<std::int64_t>(std::uint64_t{narrow} << 32 | narrow));
  return reinterpret_cast<Word>(array.data());
}

Word Scene::freed(const std::string& type) {
  const auto after = [](auto handle, auto release) {
    auto copy = handle;
    release(&copy);
    return word(handle);
  };
  if (type == "MPI_Comm") return after(make(MPI_Comm_dup, own_), MPI_Comm_free);
  if (type == "MPI_Group") return after(make(MPI_Comm_group, own_), MPI_Group_free);
  if (type == "MPI_Info") return after(make(MPI_Info_create), MPI_Info_free);
  if (type == "MPI_Op") return after(new_op(), MPI_Op_free);
  if (type == "MPI_Datatype") return after(make(MPI_Type_dup, MPI_INT), MPI_Type_free);
  if (type == "MPI_Request")
    return after(make(MPI_Send_init, nullptr, 0, MPI_INT, 0, 0, own_), MPI_Request_free);
  return after(message(), [](MPI_Message* message) {
    int value = 0;
    MPI_Mrecv(&value, 1, MPI_INT, message, MPI_STATUS_IGNORE);
  });
}

Word Scene::good_argument(const Parameter& parameter) {
  if (const auto of_file = file ? file->good_argument(parameter) : std::nullopt) return *of_file;
  if (const auto own = window ? window->good_argument(parameter) : std::nullopt) return *own;
  if (!parameter.pointer) return good_value(parameter);
  if (parameter.named(optional)) return 0;
  if (parameter.named("*_fn*")) return reinterpret_cast<Word>(do_nothing);
  if (parameter.type == "char" && parameter.constant) return reinterpret_cast<Word>("text");
  if (void* block = nullptr; call_.named("Free_mem")) {
    MPI_Alloc_mem(1 << 16, MPI_INFO_NULL, &block);
    return reinterpret_cast<Word>(block);
  }
  if (parameter.type == "void") return lasting_buffer(parameter.constant);
  const Word array = array_of(parameter, good_value(parameter));
  if (parameter.named("ranges")) reinterpret_cast<int*>(array)[2] = 1;
  return array;
}

Word Scene::good_value(const Parameter& parameter) {
  const std::string& type = parameter.type;
  if (type == "MPI_Comm") return word(communicator(parameter));
  if (type == "MPI_Group") return word(group(parameter));
  if (type == "MPI_Request") return word(request());
  if (type == "MPI_Message") return word(message());
  if (type == "MPI_Errhandler") return word(MPI_ERRORS_RETURN);
  if (type == "MPI_Op") return word(call_.named("Op_*") ? new_op() : MPI_SUM);
  if (type == "MPI_Datatype")
    return word(call_.named("Type_free Type_commit Type_get_contents") ? new_datatype() : MPI_INT);
  if (type == "MPI_Info") {
    const MPI_Info info = make(MPI_Info_create);
    MPI_Info_set(info, "text", "text");
    return word(info);
  }
  return parameter.named("*keyval") ? keyval() : good_number(parameter);
}

Word Scene::good_number(const Parameter& parameter) const {
  if (parameter.named("tag")) return call_.has_parameter("source") ? receive_tag : send_tag;
  if (parameter.named("recvtag")) return receive_tag;
  if (parameter.named("remote_leader") && call_.takes("MPI_Comm") && !call_.takes("MPI_Group"))
    return 1 - side_.index;
  if (parameter.named("n") && call_.named("Info_*")) return 0;
  if (parameter.named("max_* insize outsize")) return 64;
  if (parameter.named("size") && call_.named("Buffer_* *_buffer")) return 4096;
  if (parameter.named("order")) return MPI_ORDER_C;
  if (parameter.named("split_type")) return MPI_COMM_TYPE_SHARED;
  if (parameter.named("*_distribs")) return MPI_DISTRIBUTE_CYCLIC;
  return parameter.named(ranks) || parameter.named("*displs *_starts coords position") ? 0 : 1;
}

MPI_Comm Scene::communicator(const Parameter& parameter) {
  if (parameter.pointer) return make(MPI_Comm_dup, own_);
  if (call_.named("Comm_endpoint_*")) return side_.both;
  if (parameter.named("peer_comm")) return side_.both;
  return call_.named("*_remote_* Intercomm_merge") ? side_.inter : own_;
}

MPI_Group Scene::group(const Parameter& parameter) const {
  if (parameter.named("remote_group")) return make(MPI_Comm_remote_group, side_.inter);
  return make(MPI_Comm_group, own_);
}

MPI_Message Scene::message() {
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Send(&nonsense, 1, MPI_INT, 0, receive_tag, own_);
  MPI_Mprobe(0, receive_tag, own_, &message, MPI_STATUS_IGNORE);
  return message;
}

MPI_Request Scene::request() {
#if MPI_VERSION >= 4
  if (call_.named("Pready* Parrived")) {
    void* buffer = reinterpret_cast<void*>(lasting_buffer(false));
    std::array both{make(MPI_Psend_init, buffer, 1, 0, MPI_INT, 0, 0, own_, MPI_INFO_NULL),
                    make(MPI_Precv_init, buffer, 1, 0, MPI_INT, 0, 0, own_, MPI_INFO_NULL)};
    MPI_Startall(2, both.data());
    return both[call_.named("Parrived") ? 1 : 0];
  }
#endif
  if (call_.named("Start*"))
    return make(MPI_Send_init, nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, own_);
  return make(MPI_Isend, nullptr, 0, MPI_INT, 0, 0, own_);
}

int Scene::keyval() const {
  int keyval = MPI_KEYVAL_INVALID;
  const auto create = [&](auto function) { function(nullptr, nullptr, &keyval, nullptr); };
  call_.named("Type_*")  ? create(MPI_Type_create_keyval)
  : call_.named("Win_*") ? create(MPI_Win_create_keyval)
                         : create(MPI_Comm_create_keyval);
  return keyval;
}
