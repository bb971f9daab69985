// Fuzzes the verbs packet decoder, and the channel that trusts what the decoder lets through.
#include <fuzzer/FuzzedDataProvider.h>

#include "net/verbs/channel.hpp"
#include "tests/fuzz/require.hpp"

namespace mpix::net::verbs {
namespace {

struct Victim final : Channel::Ends {
  // Whatever has come in, what goes out is well formed.
  bool transmit(Route /*route*/, const Header& header,
                std::span<const std::byte> payload) override {
    Fragment fragment;
    REQUIRE(full || decode(join(header, payload), 0, fragment));
    return !full;
  }

  void accept(const Envelope& /*envelope*/, std::span<const std::byte> payload) override {
    REQUIRE(payload.size() <= max_packet_bytes);
    last_accepted.assign(payload.begin(), payload.end());
  }

  static std::vector<std::byte> join(const Header& header, std::span<const std::byte> payload) {
    std::vector<std::byte> bytes(sizeof header + payload.size());
    std::memcpy(bytes.data(), &header, sizeof header);
    std::copy(payload.begin(), payload.end(), bytes.begin() + sizeof header);
    return bytes;
  }

  void take(std::span<const std::byte> bytes) {
    Fragment fragment;
    if (!decode(bytes, 0, fragment)) return;
    const Header& header = fragment.header;
    REQUIRE((header.flags & Header::is_status) != 0 ||
            header.offset + fragment.payload.size() <= header.length);
    channel.receive(fragment, *this);
  }

  PacketPool pool;
  Lender lender{16};
  Channel channel{*this, pool, lender, Capacity::of(1024, 64, 8)};
  std::vector<std::byte> last_accepted;
  bool full = false;
};

// Raw bytes seldom get past the decoder, so this aims near the numbers that are in use.
std::vector<std::byte> plausible_datagram(FuzzedDataProvider& input) {
  const auto number = [&] { return Channel::first_number + input.ConsumeIntegral<std::int8_t>(); };
  Header header;
  header.acknowledged = number();
  header.sequence = number();
  header.stamp = number();
  header.flags = input.ConsumeIntegralInRange(0, int{Header::all_flags});
  if ((header.flags & Header::is_status) != 0) {
    const Status status{input.ConsumeIntegral<std::uint64_t>(), input.ConsumeIntegral<Granules>(),
                        number(), 0, input.ConsumeIntegral<std::uint16_t>()};
    return Victim::join(header, bytes_of(status));
  }
  header.length = input.ConsumeIntegralInRange<std::size_t>(0, max_packet_bytes + 1);
  header.offset = input.ConsumeIntegralInRange(0, 65) * granule_bytes;
  const std::size_t bytes = input.ConsumeBool()
                                ? static_cast<std::uint16_t>(header.length - header.offset)
                                : input.ConsumeIntegralInRange(0, 65) * granule_bytes;
  return Victim::join(header, std::vector<std::byte>(bytes));
}

void play(FuzzedDataProvider input) {
  Victim victim;
  Channel& channel = victim.channel;
  for (Time now{}; input.remaining_bytes() > 0; channel.flush()) {
    switch (input.ConsumeIntegralInRange(0, 10)) {
      case 0:
        victim.take(input.ConsumeBytes<std::byte>(input.ConsumeIntegral<std::uint8_t>()));
        break;
      case 1:
        channel.reserve(input.ConsumeIntegralInRange<std::size_t>(0, max_packet_bytes));
        channel.commit({}, victim);
        break;
      case 2: channel.tick(now += Time(input.ConsumeIntegral<std::uint8_t>())); break;
      case 3: victim.full = !victim.full; break;
      case 4: channel.use_connection(Capacity::of(4096, 16)); break;
      case 5: channel.use_datagrams(); break;
      case 6: channel.reroute(Capacity::of(512, 20)); break;
      default: victim.take(plausible_datagram(input));
    }
  }
}

}  // namespace
}  // namespace mpix::net::verbs

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  mpix::net::verbs::play({data, size});
  return 0;
}
