// The rules for the parameters that only file calls have.
#include "tests/arguments/file_scene.hpp"

#include <unistd.h>

#include <filesystem>

#include "tests/arguments/scene.hpp"

void add_file_mistakes(const Call& call, std::vector<Mistake>& all) {
  for (std::size_t position = 0; call.named("File_*") && position < call.parameters.size();
       ++position) {
    const Parameter& parameter = call.parameters[position];
    const auto add = [&](const std::string& what, Word value) {
      all.push_back({what + " in " + parameter.name, position, [value](Scene&) { return value; }});
    };
    if (parameter.type == "MPI_File" && position == 0) {
      if (!parameter.pointer && !call.named("*errhandler"))
        add("MPI_FILE_NULL", word(MPI_FILE_NULL));
      all.push_back({"a closed file", position,
                     [parameter](Scene& scene) { return scene.file->stale_argument(parameter); }});
    }
    if (!parameter.pointer && (parameter.type == "MPI_Offset" || parameter.named("amode whence")))
      add("a negative number", -77);
    if (parameter.constant && parameter.named("filename datarep"))
      add("an unknown name", reinterpret_cast<Word>("/no/such/name"));
  }
}

FileScene::FileScene(const Call& call, MPI_Comm comm)
    : name_(std::filesystem::temp_directory_path() / "mpix-arguments-XXXXXX") {
  close(mkstemp(name_.data()));
  if (call.named("File_open")) return;
  if (MPI_File_open(comm, name_.c_str(), MPI_MODE_RDWR, MPI_INFO_NULL, &file_) != MPI_SUCCESS)
    std::abort();
  if (call.named("File_read_*_end")) MPI_File_read_all_begin(file_, nullptr, 0, MPI_INT);
  if (call.named("File_write_*_end")) MPI_File_write_all_begin(file_, nullptr, 0, MPI_INT);
}

FileScene::~FileScene() {
  if (file_ != MPI_FILE_NULL) MPI_File_close(&file_);
  unlink(name_.c_str());
}

std::optional<Word> FileScene::good_argument(const Parameter& parameter) {
  if (parameter.type == "MPI_File")
    return parameter.pointer ? reinterpret_cast<Word>(&file_) : reinterpret_cast<Word>(file_);
  if (parameter.named("filename")) return reinterpret_cast<Word>(name_.c_str());
  if (parameter.named("datarep") && parameter.constant) return reinterpret_cast<Word>("native");
  if (parameter.named("amode") && !parameter.pointer) return MPI_MODE_RDWR;
  if (parameter.named("whence")) return MPI_SEEK_SET;
  return {};
}

Word FileScene::stale_argument(const Parameter& parameter) {
  MPI_File copy = file_;
  MPI_File_close(&copy);
  return good_argument(parameter).value_or(0);
}
