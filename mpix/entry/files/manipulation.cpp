// The file calls that move no data.
#include "core/datatype/decode.hpp"
#include "core/datatype/registry.hpp"
#include "core/models/resolve.hpp"
#include "core/progress/registry.hpp"
#include "mpix/entry/communicators/group_arguments.hpp"
#include "mpix/entry/files/on_file.hpp"
#include "mpix/entry/infos.hpp"

namespace mpix::entry {
namespace {

using core::fail;
using core::local_error_of;
using core::LocalError;
using namespace core::file;

// The route of MPI_File_open, whose errors go to the handler of MPI_FILE_NULL.
struct Open {
  template <class Base>
  static int route(Call call, const Base& base, MPI_Comm handle, const char* name, int amode,
                   MPI_Info info, MPI_File* result) {
    try {
      // The base would raise this on its own default handler, and not on the rank's.
      if (core::binding.launched != nullptr && handle == MPI_COMM_NULL)
        fail(MPI_ERR_COMM, "the communicator is MPI_COMM_NULL");
      if (Communicator* parent = core::resolve(handle, Use::communicate)) {
        open(*parent, name, amode, info, result);
        return MPI_SUCCESS;
      }
    } catch (...) {
      return report_file_exception(call.name, nullptr);
    }
    return base(handle, name, amode, info, result);
  }

  static void open(Communicator& parent, const char* name, int amode, MPI_Info info,
                   MPI_File* result) {
    const LocalError error = local_error_of([&] {
      required(result, "fh") = MPI_FILE_NULL;
      required(name, "filename");
      check_info(info);
    });
    const InfoSnapshot snapshot(info);
    const File& file = File::open(parent, error ? "" : name, amode, snapshot.handle(),
                                  default_file_handler(), error);
    *result = file.handle();
  }
};

// The handle is null afterwards even if the call fails, so the error goes to the handler that the
// file had.
int close(Forward base, MPI_File* handle) {
  if (handle != nullptr && is_file_of_base(*handle)) return base();
  core::ErrorHandler::Pointer handler;
  try {
    File& file = our_file(required(handle, "fh"));
    handler = file.communicator().error_handler();
    *handle = MPI_FILE_NULL;
    file.close();
    return MPI_SUCCESS;
  } catch (...) {
    return handler ? report_exception(base.call().name, MPI_FILE_NULL, *handler)
                   : report_file_exception(base.call().name, nullptr);
  }
}

// A program with endpoints can delete a file under any name that opens it, though the base may lack
// the driver for its prefix. The base's own ranks can also delete from the base's other stores.
int remove(Forward base, const char* name, MPI_Info info) try {
  const bool launched = core::binding.launched != nullptr;
  if (!launched && core::count_endpoints() == 0) return base();
  const FileName parsed(&required(name, "filename"));
  if (!launched && !parsed.foreign_store.empty()) return base();
  check_info(info);
  parsed.require_posix();
  remove_file(parsed.path);
  return MPI_SUCCESS;
} catch (...) {
  return report_file_exception(base.call().name, nullptr);
}

void set_size(File& file, MPI_Offset bytes) { file.set_size(bytes); }
void preallocate(File& file, MPI_Offset bytes) { file.preallocate(bytes); }
void sync(File& file) { file.sync(); }
void set_atomicity(File& file, int flag) { file.set_atomic(flag != 0); }
void seek(File& file, MPI_Offset offset, int whence) { file.seek(offset, whence); }
void seek_shared(File& file, MPI_Offset offset, int whence) { file.seek_shared(offset, whence); }

void get_size(File& file, MPI_Offset* size) { required(size, "size") = file.storage().size(); }
void get_amode(File& file, int* amode) { required(amode, "amode") = file.amode(); }
void get_atomicity(File& file, int* flag) { required(flag, "flag") = file.modes().atomic; }
void get_position(File& file, MPI_Offset* at) { required(at, "offset") = file.own_pointer(); }
void get_position_shared(File& file, MPI_Offset* at) {
  required(at, "offset") = file.shared_pointer();
}
void get_group(File& file, MPI_Group* group) { local_group(file.communicator(), group); }

void get_byte_offset(File& file, MPI_Offset offset, MPI_Offset* result) {
  const auto view = file.modes().view;
  required(result, "disp") = view->offset_of(view->positions(offset, 0).first);
}

HintValues hints_in(MPI_Info info) {
  check_info(info);
  return values_in(InfoSnapshot(info).handle());
}

void set_info(File& file, MPI_Info info) {
  HintValues hints;
  const LocalError error = local_error_of([&] { hints = hints_in(info); });
  file.set_hints(hints, error);
}

void get_info(File& file, MPI_Info* result) {
  MPI_Info& info = required(result, "info_used");
  const HintValues hints = file.modes().hints.in_use();
  core::check_code(MPIX_BASE(Info_create)(&info));
  for (const auto& [key, value] : hints) set_info_value(info, key.c_str(), value.c_str());
}

void set_view(File& file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
              const char* representation, MPI_Info info) {
  const bool current = displacement == MPI_DISPLACEMENT_CURRENT;
  std::shared_ptr<View> view;
  HintValues hints;
  const LocalError error = local_error_of([&] {
    if (current != file.has_mode(MPI_MODE_SEQUENTIAL)) {
      fail(MPI_ERR_ARG,
           "the displacement must be MPI_DISPLACEMENT_CURRENT if the file was opened with "
           "MPI_MODE_SEQUENTIAL, and only then");
    }
    if (!current && displacement < 0)
      fail(MPI_ERR_ARG, "the displacement is negative ({})", displacement);
    hints = hints_in(info);
    view = std::make_shared<View>(displacement, core::find_datatype(etype),
                                  core::find_datatype(filetype),
                                  representation_named(&required(representation, "datarep")),
                                  !file.has_mode(MPI_MODE_RDONLY));
  });
  file.set_view(std::move(view), current, hints, error);
}

// The user frees a derived type, and must not free a predefined one.
MPI_Datatype copy_for_user(const core::Datatype& type) {
  MPI_Datatype handle = type.handle();
  if (core::find_predefined_datatype(handle) != nullptr) return handle;
  core::check_code(MPIX_BASE(Type_dup)(type.handle(), &handle));
  core::note_committed(handle);
  return handle;
}

void get_view(File& file, MPI_Offset* displacement, MPI_Datatype* etype, MPI_Datatype* filetype,
              char* representation) {
  required(etype, "etype");
  required(filetype, "filetype");
  required(representation, "datarep");
  const auto view = file.modes().view;
  required(displacement, "disp") = view->displacement;
  *etype = copy_for_user(view->etype());
  *filetype = copy_for_user(view->filetype());
  representation[name_of(view->representation()).copy(representation, MPI_MAX_DATAREP_STRING)] =
      '\0';
}

constexpr auto get_type_extent = [](File& file, MPI_Datatype type, auto* extent) {
  if (!core::is_live_datatype(type))
    fail(MPI_ERR_TYPE, "{:#x} is not a datatype, or it was freed", abi::number_of(type));
  std::optional<ExternalType> external;
  if (file.modes().view->representation() == Representation::external32)
    type = external.emplace(type).handle();
  required(extent, "extent") = core::query_bounds(type).extent;
};

}  // namespace

MPIX_ENTRY(File_open, 5, ReadsInfo<3, Open>)
MPIX_ENTRY(File_close, 1, Custom<close>)
MPIX_ENTRY(File_delete, 2, ReadsInfo<1, Custom<remove>>)
MPIX_ENTRY(File_set_size, 2, OnFile<set_size>)
MPIX_ENTRY(File_preallocate, 2, OnFile<preallocate>)
MPIX_ENTRY(File_get_size, 2, OnFile<get_size>)
MPIX_ENTRY(File_get_group, 2, OnFile<get_group>)
MPIX_ENTRY(File_get_amode, 2, OnFile<get_amode>)
MPIX_ENTRY(File_set_info, 2, ReadsInfo<1, OnFile<set_info>>)
MPIX_ENTRY(File_get_info, 2, OnFile<get_info>)
MPIX_ENTRY(File_set_view, 6, ReadsInfo<5, OnFile<set_view>>)
MPIX_ENTRY(File_get_view, 5, OnFile<get_view>)
MPIX_ENTRY_WITH_LARGE(File_get_type_extent, 3, OnFile<get_type_extent>)
MPIX_ENTRY(File_set_atomicity, 2, OnFile<set_atomicity>)
MPIX_ENTRY(File_get_atomicity, 2, OnFile<get_atomicity>)
MPIX_ENTRY(File_sync, 1, OnFile<sync>)
MPIX_ENTRY(File_seek, 3, OnFile<seek>)
MPIX_ENTRY(File_get_position, 2, OnFile<get_position>)
MPIX_ENTRY(File_get_byte_offset, 3, OnFile<get_byte_offset>)
MPIX_ENTRY(File_seek_shared, 3, OnFile<seek_shared>)
MPIX_ENTRY(File_get_position_shared, 2, OnFile<get_position_shared>)

}  // namespace mpix::entry
