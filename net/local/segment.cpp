// Creates segments and maps those of other processes.
#include "net/local/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "net/text.hpp"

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

[[noreturn]] void refuse(const std::string& call) {
  throw Failure(text("{} failed for a shared segment: {}", call, std::strerror(errno)));
}

std::string name_of(std::uint64_t id) { return text("mpix-endpoints-{:016x}", id); }

// The descriptor's number may since have passed to any other file.
bool leads_to_segment(const std::string& path, std::uint64_t id) {
  std::array<char, 128> target{};
  if (readlink(path.c_str(), target.data(), target.size() - 1) < 0 && errno != ENOENT) {
    refuse("reading " + path);
  }
  return std::strstr(target.data(), name_of(id).c_str()) != nullptr;
}

}  // namespace

std::shared_ptr<Segment> Segment::create(threads::Reach reach) {
  MailboxCard card{.pid = getpid()};
  if (getrandom(&card.segment, sizeof card.segment, 0) < 0) refuse("getrandom");
  auto segment = std::make_shared<Segment>(card);
  if (reach == threads::Reach::node) {
    // Past this limit, ftruncate would end the process with a signal.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
      throw Failure(
          text("a shared segment of {} bytes exceeds the file size limit (ulimit -f)", bytes));
    }
    segment->descriptor_ = memfd_create(name_of(card.segment).c_str(), MFD_CLOEXEC);
    if (segment->descriptor_ < 0) refuse("memfd_create");
    if (ftruncate(segment->descriptor_, bytes) != 0) refuse("ftruncate");
    segment->card_.descriptor = segment->descriptor_;
  }
  segment->map(segment->descriptor_);
  const std::lock_guard lock(mapped().mutex);
  mapped().add(card.segment, segment);
  return segment;
}

std::shared_ptr<Segment> Segment::find(const MailboxCard& card) {
  const std::lock_guard lock(mapped().mutex);
  if (const auto found = mapped().segments.find(card.segment); found != mapped().segments.end()) {
    if (auto segment = found->second.lock()) return segment;
  }
  const std::string path = text("/proc/{}/fd/{}", card.pid, card.descriptor);
  if (!leads_to_segment(path, card.segment)) return nullptr;

  auto segment = std::make_shared<Segment>(card);
  segment->descriptor_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (segment->descriptor_ < 0 && errno == ENOENT) return nullptr;
  if (segment->descriptor_ < 0) refuse("opening " + path);
  if (!leads_to_segment(text("/proc/self/fd/{}", segment->descriptor_), card.segment))
    return nullptr;
  segment->map(segment->descriptor_);
  close(std::exchange(segment->descriptor_, -1));
  mapped().add(card.segment, segment);
  return segment;
}

Segment::~Segment() {
  if (mailboxes_ != nullptr) munmap(mailboxes_, bytes);
  if (descriptor_ >= 0) close(descriptor_);
}

void Segment::map(int descriptor) {
  const int kind = descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kind, descriptor, 0);
  if (start == MAP_FAILED) refuse("mmap");
  // Most of a segment is never touched, and huge pages would make all of it resident.
  madvise(start, bytes, MADV_NOHUGEPAGE);
  mailboxes_ = static_cast<Mailbox*>(start);
}

MailboxCard Segment::card(std::uint32_t index) const {
  MailboxCard card = card_;
  card.index = index;
  return card;
}

bool Segment::reserve(const void* start, std::size_t length) const {
  if (descriptor_ < 0) return true;
  const off_t offset = static_cast<const char*>(start) - reinterpret_cast<const char*>(mailboxes_);
  return TEMP_FAILURE_RETRY(fallocate(descriptor_, 0, offset, static_cast<off_t>(length))) == 0;
}

void Segment::discard(Mailbox& mailbox) const {
  // Whole pages only: the rest holds this mailbox's flags, or the next one's.
  const std::uintptr_t page = getpagesize();
  const std::uintptr_t start =
      (reinterpret_cast<std::uintptr_t>(&mailbox.inbox) + page - 1) & -page;
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(&mailbox + 1) & -page;
  madvise(reinterpret_cast<void*>(start), end - start,
          descriptor_ >= 0 ? MADV_REMOVE : MADV_DONTNEED);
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
