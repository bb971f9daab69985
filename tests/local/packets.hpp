// Numbered packets whose size and contents follow from their number, and a check of their order.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <map>

#include "net/local/ring.hpp"

namespace mpix::net::local {

// Mostly within a cell or just beyond it, and now and then anything up to the largest.
inline std::size_t size_of_packet(std::uint64_t number) {
  const std::uint64_t mixed = number * 0x9e3779b97f4a7c15 >> 32;
  return mixed % 16 != 0 ? mixed / 16 % (3 * Cell::room) : mixed / 16 % (Ring::max_payload + 1);
}

inline void fill_packet(std::byte* payload, std::size_t bytes, Address from, std::uint64_t number) {
  std::memset(payload, static_cast<int>(number * 7 + static_cast<std::uint64_t>(from)), bytes);
}

// The envelope holds the packet's number and its size.
struct Checker final : Receiver {
  bool deliver(Address from, const Envelope& envelope,
               std::span<const std::byte> payload) override {
    if (declines && declines(from)) return false;
    check(from, envelope, payload);
    return true;
  }
  void check(Address from, const Envelope& envelope, std::span<const std::byte> payload) {
    ++total;
    if (testing::Test::HasFailure()) return;
    ASSERT_EQ(envelope.first, received[from]++);
    ASSERT_EQ(envelope.second, payload.size());
    std::byte wanted[Ring::max_payload];
    fill_packet(wanted, payload.size(), from, envelope.first);
    ASSERT_EQ(std::memcmp(wanted, payload.data(), payload.size()), 0);
  }
  bool may_be_early(const Envelope& /*envelope*/, std::size_t bytes) const override {
    return bytes >= least_early_bytes;
  }
  void fetched(void* /*cookie*/, bool /*succeeded*/) override { ADD_FAILURE(); }
  void lost(Address /*peer*/, const std::string& reason) override { ADD_FAILURE() << reason; }

  std::map<Address, std::uint64_t> received;
  std::uint64_t total = 0;
  std::size_t least_early_bytes = SIZE_MAX;
  std::function<bool(Address)> declines;
};

}  // namespace mpix::net::local
