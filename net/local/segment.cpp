// Keeps one mapping of each segment in the process.
#include "net/local/segment.hpp"

namespace mpix::net::local {
namespace {

struct Mapped {
  std::mutex mutex;
  std::unordered_map<std::uint64_t, std::weak_ptr<Segment>> segments;

  void add(std::uint64_t id, const std::shared_ptr<Segment>& segment) {
    std::erase_if(segments, [](const auto& entry) { return entry.second.expired(); });
    segments[id] = segment;
  }
};

Mapped& mapped() {
  static auto* const instance = new Mapped;
  return *instance;
}

}  // namespace

std::shared_ptr<Segment> Segment::create(threads::Reach reach) {
  auto segment = std::make_shared<Segment>(SharedMapping::create(bytes, reach));
  const std::lock_guard lock(mapped().mutex);
  mapped().add(segment->mapping().name().id, segment);
  return segment;
}

std::shared_ptr<Segment> Segment::find(const MailboxAddress& address) {
  const std::uint64_t id = address.segment.id;
  const std::lock_guard lock(mapped().mutex);
  if (const auto found = mapped().segments.find(id); found != mapped().segments.end()) {
    if (auto segment = found->second.lock()) return segment;
  }
  auto mapping = SharedMapping::open(address.segment, bytes);
  if (!mapping) return nullptr;
  auto segment = std::make_shared<Segment>(std::move(mapping));
  mapped().add(id, segment);
  return segment;
}

void Segment::keep(const std::shared_ptr<Segment>& neighbour, std::uint32_t index) {
  const auto all_closed = [](const auto& entry) {
    const auto& [segment, kept] = entry;
    for (std::uint32_t i = 0; i < mailbox_count; ++i) {
      if (kept[i] && !segment->mailbox(i).closed.load(std::memory_order_relaxed)) return false;
    }
    return true;
  };
  const std::lock_guard lock(mutex_);
  if (!neighbours_.contains(neighbour)) std::erase_if(neighbours_, all_closed);
  neighbours_[neighbour].set(index);
}

}  // namespace mpix::net::local
