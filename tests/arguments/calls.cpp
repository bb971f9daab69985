// Turns the generated list into calls that take their arguments from an array.
#include "tests/arguments/calls.hpp"

#include <fnmatch.h>
#include <mpix/endpoints.h>

#include <algorithm>
#include <sstream>
#include <utility>

namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

template <class Type>
Type from_word(Word word) {
  if constexpr (std::is_pointer_v<Type>) {
    return reinterpret_cast<Type>(word);
  } else {
    return static_cast<Type>(word);
  }
}

template <class... Types>
int invoke(int (*function)(Types...), [[maybe_unused]] const Word* arguments) {
  return [&]<std::size_t... indexes>(std::index_sequence<indexes...>) {
    return function(from_word<Types>(arguments[indexes])...);
  }
  (std::index_sequence_for<Types...>());
}

std::vector<Parameter> parameters_in(std::string_view list) {
  if (list == "void") return {};
  const std::vector<std::string> declarations = split(list, ',');
  return {declarations.begin(), declarations.end()};
}

}  // namespace

bool is_among(const std::string& text, std::string_view patterns) {
  return std::ranges::any_of(split(patterns, ' '), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  });
}

Parameter::Parameter(std::string declaration)
    : pointer(declaration.find_first_of("*[") != std::string::npos) {
  declaration = declaration.substr(0, declaration.find('['));
  std::ranges::replace(declaration, '*', ' ');
  const std::vector<std::string> words = split(declaration, ' ');
  constant = words.front() == "const";
  type = words[constant ? 1 : 0];
  name = words.back();
}

bool Call::named(std::string_view patterns) const {
  const std::string bare = name.substr(name.find('_') + 1);
  return is_among(bare.ends_with("_c") ? bare.substr(0, bare.size() - 2) : bare, patterns);
}

bool Call::has_parameter(std::string_view names) const {
  return std::ranges::any_of(parameters, [&](const Parameter& each) { return each.named(names); });
}

bool Call::takes(std::string_view types) const {
  return std::ranges::any_of(parameters,
                             [&](const Parameter& each) { return is_among(each.type, types); });
}

std::vector<Call> all_calls() {
  struct Row {
    const char* name;
    const char* parameters;
    int (*invoke)(const Word*);
  };
#define CALL(name, parameters) \
  {#name, parameters, [](const Word* all) { return invoke(name, all); }},
  static constexpr Row rows[] = {
#include "calls.inc"
  };
  std::vector<Call> calls;
  for (const Row& row : rows)
    calls.push_back({row.name, parameters_in(row.parameters), row.invoke});
  return calls;
}
