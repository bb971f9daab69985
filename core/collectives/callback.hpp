// A reference to a function object.
#pragma once

namespace mpix::core::collectives {

// The object must outlive it.
template <class Result, class... Parameters>
class Callback {
 public:
  Callback() = default;
  template <class Function>
  Callback(const Function& function)
      : function_(&function), call_([](const void* stored, Parameters... arguments) -> Result {
          return (*static_cast<const Function*>(stored))(arguments...);
        }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Result operator()(Parameters... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_ = nullptr;
  Result (*call_)(const void*, Parameters...) = nullptr;
};

}  // namespace mpix::core::collectives
