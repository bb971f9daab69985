// The ofi transport between ports of one process, over loopback: on the provider that FI_PROVIDER
// chooses, and on the strict one. The tests of tests/verbs/flow_test.cpp run here too.
#include <poll.h>

#include "net/ofi/transport.hpp"
#include "net/ofi/wire_format.hpp"
#include "tests/ofi/strict.hpp"
#include "tests/verbs/rig.hpp"
#include "threads/topology.hpp"

namespace mpix::net::ofi {
namespace {

using namespace std::chrono_literals;
using verbs::Ends;
using verbs::large_bytes;
using verbs::Node;
using verbs::pattern;
using verbs::Rig;

Job job_on(const Library* library, std::chrono::milliseconds timeout = 60s) {
  Job job{{timeout}, {}, {}};
  job.allowed.add(TransportId::ofi);
  job.library = library;
  return job;
}

// ofi_rxm is run without the strict provider, which needs a plain one under it.
void on_each(int count, std::chrono::milliseconds timeout, const std::function<void(Rig&)>& test) {
  for (const Library* library : {&load_library(), &strict::library()}) {
    const Job job = job_on(library, timeout);
    if (library != &load_library() && survey(job_on(nullptr)).provider.ends_with("ofi_rxm")) return;
    SCOPED_TRACE(survey(job).provider);
    {
      const auto transport = make_transport(job);
      Rig rig(*transport, count);
      test(rig);
    }
    EXPECT_EQ(strict::live_regions(), 0);
  }
}

TEST(Port, DeliversInOrderToPeersAndItself) {
  on_each(3, 60s, [](Rig& rig) {
    rig.all_to_all(400);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(rig[i].report().dropped_packets, 0U);
    rig.send(rig[0], rig[1], 100, max_packet_bytes);
    for (int i = 0; i < 3; ++i) rig.close(rig[i]);
  });
}

TEST(Port, FetchesLargeMessagesAndWithdrawsThem) {
  on_each(2, 60s, [](Rig& rig) {
    EXPECT_FALSE(rig.transfer(rig[0], rig[1], 20'000));
    const int regions = strict::live_regions();
    for (const std::size_t bytes : {large_bytes, std::size_t{9'000'001}}) {
      EXPECT_TRUE(rig.transfer(rig[0], rig[1], bytes));
      EXPECT_TRUE(rig.transfer(rig[1], rig[1], bytes));
    }
    EXPECT_EQ(rig[0].report().registrations, 2U);
    EXPECT_EQ(strict::live_regions(), regions);

    const std::vector<std::byte> secret(large_bytes, std::byte{1});
    std::vector<std::byte> target(large_bytes);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(secret).value_or(RemoteKey{});
    rig[0].link(rig[1]).withdraw(rkey);
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, &target));
    rig.until([&] { return rig[1].fetches.contains(&target); });
    EXPECT_FALSE(rig[1].fetches[&target]);
    EXPECT_EQ(std::ranges::count(target, std::byte{1}), 0);
  });
}

TEST(Port, WritesReadsAndFlushesAWindow) {
  on_each(2, 60s, [](Rig& rig) {
    std::vector<std::byte> memory(3 << 20);
    const auto window = rig[1].port->register_window(memory);
    ASSERT_NE(window, nullptr);
    Link& link = rig[0].link(rig[1]);
    for (const std::size_t bytes : {1, 8, 16'384, 16'385, 2'500'000}) {
      const std::span<const std::byte> data = pattern(bytes, bytes);
      Ends writes, flushes, reads;
      EXPECT_EQ(link.flush(window->key(), flushes), Started::done);
      ASSERT_EQ(link.write(window->key(), 77, data, writes), Started::posted);
      ASSERT_EQ(link.flush(window->key(), flushes), Started::posted);
      rig.until([&] { return flushes.count() == 1; });
      EXPECT_EQ(writes.successes + flushes.successes, 2);
      EXPECT_EQ(std::memcmp(&memory[77], data.data(), bytes), 0);
      std::vector<std::byte> copy(bytes);
      ASSERT_EQ(link.read(window->key(), 77, copy, reads), Started::posted);
      rig.until([&] { return reads.count() == 1; });
      EXPECT_EQ(std::memcmp(copy.data(), data.data(), bytes), 0);
    }
    // A registration may outlive its port.
    rig.close(rig[1]);
  });
}

TEST(Port, HearsAStrangerButNotAnotherJob) {
  Job other = job_on(nullptr);
  other.place.job = 1;
  const auto own = make_transport(job_on(nullptr)), foreign = make_transport(other);
  Rig rig(*own, 2), outside(*foreign, 1);
  rig[0].card = std::make_shared<Card>(*rig[0].card);
  ASSERT_EQ(find_card(rig[0].card->address), nullptr);
  rig.send(rig[0], rig[1], 30);
  ASSERT_TRUE(outside[0].try_send(rig[1]));
  rig.until([&] {
    outside.pass(1ms);
    return rig[1].report().dropped_packets > 0;
  });
  EXPECT_EQ(rig[1].received_from(outside[0]), 0);
}

TEST(Port, ASilentPeerIsLostButOneThatDeclinesOrIsIdleIsNot) {
  on_each(4, 400ms, [](Rig& rig) {
    rig.all_to_all(2);
    rig[1].declines = {rig[0].card->address};
    rig.fill(rig[0], rig[1], 8192);
    rig.pass(200ms);
    rig[2].stopped = rig[3].stopped = true;
    ASSERT_TRUE(rig[0].try_send(rig[2]));
    testing::internal::CaptureStderr();
    rig.until([&] { return !rig[0].losses.empty(); });
    rig.pass(200ms);
    EXPECT_NE(testing::internal::GetCapturedStderr().find("drops 1 unack"), std::string::npos);
    EXPECT_EQ(rig[0].losses.find("MPIX_OFI_TIMEOUT"), rig[0].losses.rfind("MPIX_OFI_TIMEOUT"));
    EXPECT_EQ(rig[1].losses, "");
    rig[1].declines.clear();
    rig[3].stopped = false;
    rig.send(rig[0], rig[1], 10);
    rig.send(rig[0], rig[3], 10);
  });
}

TEST(Port, APeerThatVanishesIsLostEvenToAnEndpointThatOnlyReceives) {
  on_each(2, 200ms, [](Rig& rig) {
    rig.send(rig[0], rig[1], 5);
    rig[0].port.reset();
    rig.until([&] { return !rig[1].losses.empty(); });
  });
}

TEST(Port, NothingLandsAfterAFetchFromAStoppedPeerHasFailed) {
  on_each(2, 200ms, [](Rig& rig) {
    rig.all_to_all(1);
    const std::vector<std::byte> source(large_bytes, std::byte{1});
    std::vector<std::byte> target(large_bytes);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(source).value_or(RemoteKey{});
    rig[0].stopped = true;
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, &target));
    rig.until([&] { return rig[1].fetches.contains(&target) && !rig[1].losses.empty(); });
    EXPECT_FALSE(rig[1].fetches[&target]);
    rig[0].stopped = false;
    rig.pass(50ms);
    EXPECT_EQ(std::ranges::count(target, std::byte{1}), 0);
    rig.close(rig[1]);
  });
}

TEST(Port, StoppedPeersCannotHoldAllFrames) {
  on_each(5, 60s, [](Rig& rig) {
    for (int i = 2; i < 5; ++i) {
      rig[i].stopped = true;
      rig.fill(rig[0], rig[i], 9000);
    }
    rig.send(rig[0], rig[1], 100);
  });
}

TEST(Port, ARestingPortIsQuietUntilAnArrivalWakesIt) {
  const auto transport = make_transport(job_on(nullptr));
  Rig rig(*transport, 2);
  rig.all_to_all(3);
  EXPECT_EQ(transport->polling(), Polling::none);
  pollfd events{transport->descriptor(), POLLIN, 0};
  for (int round = 0; round < 3; ++round) {
    rig.until([&] {
      rig[1].port->rest();
      rig[1].port->poll(rig[1]);
      return !rig[1].port->needs_poll();
    });
    EXPECT_EQ(poll(&events, 1, 0), 0);
    rig[1].doorbell.arm();
    ASSERT_TRUE(rig[0].try_send(rig[1]));
    ASSERT_EQ(poll(&events, 1, 10'000), 1);
    EXPECT_TRUE(transport->serve());
    EXPECT_TRUE(rig[1].port->needs_poll());
    EXPECT_FALSE(rig[1].doorbell.armed());
    rig.send(rig[0], rig[1], 0);
  }
}

TEST(Port, ABatchThatIsLeftWithoutAPollWakesTheProgressThread) {
  const auto transport = make_transport(job_on(nullptr));
  Rig rig(*transport, 3);
  rig.all_to_all(3);
  const auto arrives_unaided = [&](Node& to) {
    rig[0].stopped = true;
    rig.send(rig[0], to, 0);
    rig[0].stopped = false;
  };
  pollfd events{transport->descriptor(), POLLIN, 0};
  // A run needs its packets in quick succession, which a busy machine may not allow at once.
  rig.until([&] {
    for (int i = 0; i < 10; ++i) rig[0].try_send(rig[1], i);
    return poll(&events, 1, 10) == 1;
  });
  EXPECT_TRUE(transport->tick().worked);
  EXPECT_EQ(poll(&events, 1, 0), 0);
  EXPECT_TRUE(rig[0].port->needs_poll());
  // A packet for another peer ends the run, and the first few of a run never wait.
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(rig[0].try_send(rig[2], 8));
  arrives_unaided(rig[1]);
  arrives_unaided(rig[2]);
}

TEST(Records, ThoseThatClaimTooMuchAreRefused) {
  std::vector<std::byte> message(2 * message_bytes);
  const auto is_sound = [&](std::uint32_t payload, std::uint16_t name, std::size_t bytes) {
    encode(message.data(), 0, {.key = 7, .name_bytes = name, .payload_bytes = payload}, nullptr);
    Record record;
    return decode({message.data(), bytes}, 7, record);
  };
  EXPECT_TRUE(is_sound(8, 16, 72));
  EXPECT_FALSE(is_sound(8, 16, 71));
  EXPECT_FALSE(is_sound(0, 0, 47));
  EXPECT_FALSE(is_sound(0, 57, 200));
  EXPECT_FALSE(is_sound(max_packet_bytes + 1, 0, message.size()));
  EXPECT_FALSE(is_sound(0xffffffff, 1, 200));
}

TEST(Strict, EndpointsSpreadOverDevicesArePolledAndReportAFailedSend) {
  const auto transport = make_transport(job_on(&strict::library()));
  EXPECT_EQ(transport->endpoint_cap().endpoints, 32);
  Rig rig(*transport, 2);
  EXPECT_EQ(transport->polling(), Polling::periodic);
  EXPECT_EQ(rig[0].report().provider, "cxi");
  if (threads::NodeTopology().cores() > 1)
    EXPECT_NE(rig[0].report().domain, rig[1].report().domain);
  rig.all_to_all(3);
  rig[0].port->rest();
  rig[0].port->poll(rig[0]);
  EXPECT_TRUE(rig[0].port->needs_poll());
  strict::send_error = FI_EHOSTUNREACH;
  rig[0].try_send(rig[1], 1000);
  strict::send_error = 0;
  rig.until([&] { return !rig[0].losses.empty(); });
  EXPECT_NE(rig[0].losses.find("fi_send failed"), std::string::npos);
}

}  // namespace
}  // namespace mpix::net::ofi

void mpix::net::verbs::on_each_rig(int count, const std::function<void(Rig&)>& test) {
  ofi::on_each(count, std::chrono::seconds(60), test);
}
