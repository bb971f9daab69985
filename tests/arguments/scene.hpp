// Good and bad arguments for a call, chosen by the types and names of its parameters.
#pragma once

#include <mpix/endpoints.h>

#include <array>
#include <functional>
#include <list>

#include "tests/arguments/calls.hpp"
#include "tests/arguments/file_scene.hpp"
#include "tests/arguments/window_scene.hpp"

// One of two endpoints.
struct Side {
  int index;
  MPI_Comm both;
  MPI_Comm alone;
  MPI_Comm inter;  // between the two
};

class Scene;

struct Mistake {
  std::string description;
  std::size_t position;
  std::function<Word(Scene&)> value;
};

std::vector<Mistake> mistakes_for(const Call& call);

// Fresh objects, on which the call succeeds at once if all its arguments are good.
class Scene {
 public:
  Scene(const Call& call, const Side& side);
  ~Scene();
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;

  // Makes the call. Without a mistake all arguments are good.
  int play(const Mistake* mistake);

  // The address of an array that has the parameter's type, and this value in every place.
  Word array_of(const Parameter& parameter, Word value);
  // A handle of that type that has just been freed.
  Word freed(const std::string& type);

  std::optional<FileScene> file;  // for a call on files
  std::optional<WindowScene> window;

 private:
  Word good_argument(const Parameter& parameter);
  Word good_value(const Parameter& parameter);
  Word good_number(const Parameter& parameter) const;
  MPI_Comm communicator(const Parameter& parameter);
  MPI_Message message();
  MPI_Request request();
  MPI_Group group(const Parameter& parameter) const;
  int keyval() const;

  const Call& call_;
  const Side& side_;
  MPI_Comm own_ = MPI_COMM_NULL;
  MPI_Request receive_ = MPI_REQUEST_NULL;
  std::list<std::array<std::int64_t, 256>> arrays_;
};
