// The rules for the parameters that only window calls have.
#include "tests/arguments/window_scene.hpp"

#include "tests/arguments/scene.hpp"

void add_window_mistakes(const Call& call, std::vector<Mistake>& all) {
  for (std::size_t position = 0; call.takes("MPI_Win") && position < call.parameters.size();
       ++position) {
    const Parameter& parameter = call.parameters[position];
    const auto add = [&](const std::string& what, Word value) {
      all.push_back({what + " in " + parameter.name, position, [value](Scene&) { return value; }});
    };
    if (parameter.type == "MPI_Win" && !call.takes("MPI_Comm")) {
      if (!parameter.pointer && !call.named("*_get_name")) add("MPI_WIN_NULL", word(MPI_WIN_NULL));
      all.push_back({"a freed window", position, [parameter](Scene& scene) {
                       return scene.window->stale_argument(parameter);
                     }});
    }
    if (!parameter.pointer && parameter.named("target_* disp_unit assert lock_type") &&
        parameter.type != "MPI_Datatype")
      add("a negative number", -77);
    if (parameter.named("target_rank target_disp")) add("a large number", 1 << 20);
  }
}

WindowScene::WindowScene(const Call& call, MPI_Comm comm) : comm_(comm) {
  if (call.takes("MPI_Comm")) return;
  void* base = nullptr;
  const bool dynamic = call.named("Win_*tach");
  dynamic ? MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window_)
          : MPI_Win_allocate_shared(64, 1, MPI_INFO_NULL, comm, &base, &window_);
  MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN);
  if (call.named("Win_detach")) MPI_Win_attach(window_, memory_.data(), 1);
  if (!call.named("Win_*") || call.named("Win_flush* Win_unlock_all")) MPI_Win_lock_all(0, window_);
  if (call.named("Win_unlock")) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window_);
  if (call.named("Win_complete")) MPI_Win_start(MPI_GROUP_EMPTY, 0, window_);
  if (call.named("Win_wait Win_test")) MPI_Win_post(MPI_GROUP_EMPTY, 0, window_);
}

// Whichever epoch is open, one of these ends it.
WindowScene::~WindowScene() {
  if (window_ == MPI_WIN_NULL) return;
  MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN);
  MPI_Win_unlock(0, window_);
  for (const auto end : {MPI_Win_unlock_all, MPI_Win_complete, MPI_Win_wait}) end(window_);
  MPI_Win_free(&window_);
}

std::optional<Word> WindowScene::good_argument(const Parameter& parameter) {
  if (parameter.type == "MPI_Win")
    return parameter.pointer ? reinterpret_cast<Word>(&window_) : word(window_);
  if (parameter.type == "MPI_Group" && !parameter.pointer) return word(MPI_GROUP_EMPTY);
  if (parameter.named("base")) return reinterpret_cast<Word>(memory_.data());
  if (parameter.named("lock_type")) return MPI_LOCK_EXCLUSIVE;
  if (parameter.named("assert target_rank")) return 0;
  return {};
}

Word WindowScene::stale_argument(const Parameter& parameter) {
  MPI_Win_create_dynamic(MPI_INFO_NULL, comm_, &stale_);
  MPI_Win copy = stale_;
  MPI_Win_free(&copy);
  return parameter.pointer ? reinterpret_cast<Word>(&stale_) : word(stale_);
}
