// The objects of higher folders, such as windows, that take packets of their own on an endpoint.
#pragma once

#include <atomic>
#include <unordered_map>

#include "core/context.hpp"

namespace mpix::core {

struct Peer;

// Called under the endpoint's lock.
class Listener {
 public:
  // Ends what waits for that peer.
  virtual void lose(const Peer& peer) = 0;
  // A thread has waited for a while. Presses the peers that owe answers, and says whether any do.
  virtual bool remind() = 0;

 protected:
  ~Listener() = default;
};

// Called under the endpoint's lock, except expect_answers().
class Listeners {
 public:
  void add(Context context, Listener& listener) { all_[context] = &listener; }
  void remove(Context context) { all_.erase(context); }
  Listener* find(Context context) const {
    const auto found = all_.find(context);
    return found != all_.end() ? found->second : nullptr;
  }
  const std::unordered_map<Context, Listener*>& all() const { return all_; }

  void note_question() { expect_answers_.store(true, std::memory_order_relaxed); }
  bool expect_answers() const { return expect_answers_.load(std::memory_order_relaxed); }
  void remind() {
    bool owed = false;
    for (const auto& entry : all_) owed |= entry.second->remind();
    expect_answers_.store(owed, std::memory_order_relaxed);
  }

 private:
  std::unordered_map<Context, Listener*> all_;
  std::atomic<bool> expect_answers_{false};
};

}  // namespace mpix::core
