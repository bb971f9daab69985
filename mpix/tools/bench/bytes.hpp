// The buffers of the timed workloads.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace mpix::bench {

using Stamp = std::uint8_t;

// It starts `skew` bytes into a page, so that no contender gains from where it was allocated.
class Bytes {
 public:
  explicit Bytes(std::size_t size, std::size_t skew = 0)
      : size_(size),
        data_(static_cast<Stamp*>(std::aligned_alloc(4096, (skew + size + 4095) & -4096)) + skew,
              [skew](Stamp* data) { std::free(data - skew); }) {
    write(0);
  }

  Stamp* data() const { return data_.get(); }
  int size() const { return static_cast<int>(size_); }
  void write(Stamp stamp) const { std::memset(data(), stamp, size_); }
  bool read(Stamp stamp) const {
    return data()[0] == stamp && std::memcmp(data(), data() + 1, size_ - 1) == 0;
  }
  void mark(Stamp stamp) const { data()[0] = data()[size_ - 1] = stamp; }
  bool marked(Stamp stamp) const { return data()[0] == stamp && data()[size_ - 1] == stamp; }

 private:
  std::size_t size_;
  std::shared_ptr<Stamp> data_;
};

}  // namespace mpix::bench
