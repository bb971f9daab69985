// The library's calls, as the headers declare them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Holds any argument: a number, a handle or an address.
using Word = std::intptr_t;

// A handle is an int or a pointer.
template <class Value>
Word word(Value value) {
  if constexpr (std::is_pointer_v<Value>) {
    return reinterpret_cast<Word>(value);
  } else {
    return value;
  }
}

// Whether `text` is one of the patterns, which spaces separate and in which * is a wildcard.
bool is_among(const std::string& text, std::string_view patterns);

struct Parameter {
  explicit Parameter(std::string declaration);
  bool named(std::string_view patterns) const { return is_among(name, patterns); }

  std::string type;  // without const, * and []
  std::string name;
  bool pointer = false;  // or array
  bool constant = false;
};

struct Call {
  // The patterns leave out MPI_ or MPIX_, and _c.
  bool named(std::string_view patterns) const;
  bool has_parameter(std::string_view names) const;
  bool takes(std::string_view types) const;

  std::string name;
  std::vector<Parameter> parameters;
  int (*invoke)(const Word* arguments);
};

std::vector<Call> all_calls();
