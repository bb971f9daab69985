// Fuzzes the accesses that a window's target takes from packets. AddressSanitizer guards the bounds
// of the window, the payload and the answer.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/window/access.hpp"
#include "tests/fuzz/require.hpp"

namespace mpix::core::rma {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::size_t window_bytes = 200;
// A dynamic window leaves these bytes out.
constexpr ByteRange hole{64, 32};
constexpr std::byte untouched{0x5a};

// Raw bytes seldom get past the decoder, so this aims near the window, with operands that fit.
Bytes plausible_payload(FuzzedDataProvider& input, std::uint64_t base, std::size_t segments) {
  std::vector<Segment> list(segments);
  std::size_t bytes = 0;
  for (Segment& segment : list) {
    segment = {base + input.ConsumeIntegralInRange(-8, 220),
               input.ConsumeIntegral<std::int8_t>() *
                   (std::int64_t{1} << input.PickValueInArray({0, 0, 0, 55})),
               input.PickValueInArray({1U, 2U, 4U, 6U, 8U, 12U, 16U, 20U, 32U, 96U}),
               input.ConsumeIntegralInRange(1U, 5U)};
    bytes += std::size_t{segment.length} * segment.count;
  }
  Bytes payload(bytes * input.ConsumeIntegralInRange(0, 2), std::byte{1});
  const auto tail = std::as_bytes(std::span(list));
  payload.insert(payload.end(), tail.begin(), tail.end());
  payload.shrink_to_fit();
  return payload;
}

void play(FuzzedDataProvider input) {
  Bytes memory(window_bytes, untouched);
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  Control control{};
  Exposure target{address, window_bytes, 1, &control, 0, 0, nullptr};
  if (input.ConsumeBool()) {
    target = {0, 0, 1, &control, 0, 0, std::make_unique<AttachedMemory>()};
    const std::size_t rest = hole.offset + hole.bytes;
    for (const ByteRange part :
         {ByteRange{0, 10}, {10, hole.offset - 10}, {rest, window_bytes - rest}})
      REQUIRE(target.attached->attach({address + part.offset, part.bytes}));
  }
  while (input.remaining_bytes() > 0) {
    const auto verb =
        static_cast<Verb>(input.ConsumeIntegralInRange(0, static_cast<int>(Verb::check)));
    const auto action = static_cast<Action>(input.ConsumeIntegralInRange(0, 17));
    const auto number = static_cast<Number>(input.ConsumeIntegralInRange(0, 31));
    const std::size_t segments = input.ConsumeIntegralInRange(0, 2);
    const Bytes payload = input.ConsumeBool()
                              ? plausible_payload(input, address - target.base, segments)
                              : input.ConsumeBytes<std::byte>(input.ConsumeIntegralInRange(0, 64));
    const auto access = Access::decode(verb, action, number, segments, payload);
    if (!access || access->find_outside(target)) continue;
    REQUIRE(access->fetched_bytes() <= Access::most_fetched_on_node);
    const Bytes before = memory;
    Bytes answer(access->fetched_bytes());
    access->apply(target, answer.data());
    REQUIRE((verb != Verb::get && verb != Verb::check) || memory == before);
    REQUIRE(!target.attached || std::count(&memory[hole.offset], &memory[hole.offset + hole.bytes],
                                           untouched) == hole.bytes);
  }
}

}  // namespace
}  // namespace mpix::core::rma

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  mpix::core::rma::play({data, size});
  return 0;
}
