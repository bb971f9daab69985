// The tunnel between ports of one process. The tests of tests/verbs/flow_test.cpp run here too.
#include "net/tunnel/tunnel.hpp"

#include "tests/verbs/rig.hpp"
#include "tests/verbs/shortage.hpp"

namespace mpix::net {
namespace {

using verbs::Rig;

// Afterwards, nothing may be left in the base.
void on_tunnel(int count, const std::function<void(Rig&, tunnel::Tunnel&)>& test) {
  tunnel::Tunnel tunnel(MPI_COMM_WORLD);
  {
    Rig rig(tunnel, count);
    test(rig, tunnel);
  }
  Rig(tunnel, 0).until([&] { return tunnel.balance() == 0 && tunnel.idle(); });
}

TEST(Tunnel, FetchesKeepToTheBasesTagsAndShareNone) {
  on_tunnel(2, [](Rig& rig, tunnel::Tunnel&) {
    constexpr int tags = 3;  // see few_tags.cpp
    for (int round = 0; round < 5; ++round) {
      std::array<std::vector<std::byte>, tags + 1> sources, targets;
      for (int i = 0; i <= tags; ++i) {
        sources[i].assign(50'000, static_cast<std::byte>(1 + round + i));
        targets[i].resize(50'000);
        const RemoteKey rkey = rig[0].link(rig[1]).expose(sources[i]).value_or(RemoteKey{});
        EXPECT_EQ(rig[1].link(rig[0]).fetch(rkey, targets[i], &targets[i]), i < tags);
      }
      rig.until([&] { return rig[1].fetches.size() == tags; });
      rig[1].fetches.clear();
      for (int i = 0; i < tags; ++i) EXPECT_TRUE(sources[i] == targets[i]);
    }
  });
}

TEST(Tunnel, AnEndpointThatWasNeverThereGivesCreditBack) {
  on_tunnel(1, [](Rig& rig, tunnel::Tunnel&) {
    verbs::Node nobody;
    nobody.card = std::make_shared<Card>();
    int sent = 0;
    rig.until([&] { return rig[0].try_send(nobody, 8192) && ++sent == 500; });
    rig.until([&] { return rig[0].link(nobody).peer_gone(); });
  });
}

TEST(Tunnel, AWatcherThatHasClosedIsForgotten) {
  on_tunnel(2, [](Rig& rig, tunnel::Tunnel& tunnel) {
    EXPECT_FALSE(rig[0].link(rig[1]).peer_gone());
    rig.close(rig[0]);
    rig.until([&] { return tunnel.balance() == 0; });
    rig[1].port.reset();
    EXPECT_EQ(tunnel.balance(), 0);  // it told nobody
  });
}

TEST(Tunnel, AnswersWhetherAnEndpointIsOpenAndIntroducesStrangers) {
  on_tunnel(0, [](Rig& rig, tunnel::Tunnel& tunnel) {
    Presence& presence = *tunnel.presence();
    const Address asked = make_address(Process{0}, 1'000'000);
    Card asker;
    asker.address = make_address(Process{0}, 1'000'001);
    asker.port_addresses.back() = std::byte{7};
    const verbs::Shortage shortage(3);
    const auto ask = [&] {
      Presence::Question question;
      rig.until(
          [&] { return verbs::Shortage::attempt([&] { question = presence.ask(asker, asked); }); });
      rig.until([&] { return question->load() != Presence::Answer::awaited; });
      return question->load();
    };
    presence.enter(asked);
    EXPECT_EQ(ask(), Presence::Answer::open);
    const Contact card = presence.take_card(asked, asker.address);
    ASSERT_NE(card, nullptr);
    EXPECT_EQ(card->port_addresses.back(), std::byte{7});
    EXPECT_EQ(presence.take_card(asked, asker.address), nullptr);
    presence.leave(asked);
    EXPECT_EQ(ask(), Presence::Answer::closed);
  });
}

}  // namespace

void verbs::on_each_rig(int count, const std::function<void(Rig&)>& test) {
  on_tunnel(count, [&](Rig& rig, tunnel::Tunnel&) { test(rig); });
}

}  // namespace mpix::net

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  MPI_Init(&argc, &argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
