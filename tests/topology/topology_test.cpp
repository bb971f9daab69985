// Homes and nearest adapters on made-up nodes, and the process's set on the real one.
#include "threads/topology.hpp"

#include <gtest/gtest.h>
#include <hwloc.h>
#include <omp.h>
#include <sched.h>

#include <fstream>

namespace mpix::threads {
namespace {

using Numbers = std::vector<int>;
using Names = std::vector<std::string>;

// Two sockets of four cores. Core i has the hardware threads i and i + 8, as Linux numbers them.
// Each socket gets the adapters named for it.
NodeTopology two_sockets(const std::array<Names, 2>& adapters = {}) {
  hwloc_topology_t node = nullptr;
  hwloc_topology_init(&node);
  hwloc_topology_set_synthetic(node, "package:2 [numa] core:4 pu:2(indexes=2*8:1*2)");
  hwloc_topology_load(node);
  char* buffer = nullptr;
  int length = 0;
  hwloc_topology_export_xmlbuffer(node, &buffer, &length, 0);
  std::string xml = buffer;
  hwloc_free_xmlbuffer(node, buffer);
  hwloc_topology_destroy(node);

  std::size_t place = 0;
  for (const Names& names : adapters) {
    place = xml.find('>', xml.find("type=\"Package\"", place)) + 1;
    for (const std::string& name : names) {
      xml.insert(place, R"(<object type="OSDev" osdev_type="3" name=")" + name + "\"/>");
    }
  }
  const std::string file = testing::TempDir() + "topology-" + std::to_string(getpid()) + ".xml";
  std::ofstream(file) << xml;
  setenv("HWLOC_XMLFILE", file.c_str(), 1);
  NodeTopology topology(NodeTopology::Devices::find);
  unsetenv("HWLOC_XMLFILE");
  std::remove(file.c_str());
  return topology;
}

Numbers devices_of(const NodeTopology& topology, const Names& names, int homes) {
  Numbers devices(homes);
  for (int home = 0; home < homes; ++home) devices[home] = topology.device_for(home, names);
  return devices;
}

TEST(NodeTopology, HomesAreTheProcesssCoresWrappingRound) {
  const NodeTopology node = two_sockets();
  EXPECT_EQ(node.hardware_threads(), 16);
  EXPECT_EQ(node.cores(), 8);
  EXPECT_EQ(node.home(9), (Numbers{1, 9}));
  const NodeTopology part = node.confined_to({13, 4, 12, 7});
  EXPECT_EQ(part.allowed(), (Numbers{4, 7, 12, 13}));
  EXPECT_EQ(part.cores(), 3);
  EXPECT_EQ(part.home(0), (Numbers{4, 12}));
  EXPECT_EQ(part.home(1), Numbers{13});
  EXPECT_EQ(part.home(5), Numbers{7});
  EXPECT_EQ(node.confined_to({99}).cores(), 8);
}

TEST(NodeTopology, EachHomeTakesTheAdapterOfItsSocket) {
  const NodeTopology node = two_sockets({Names{"b"}, Names{"a"}});
  EXPECT_EQ(devices_of(node, {"a", "b"}, 10), (Numbers{1, 1, 1, 1, 0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(devices_of(node.confined_to({5, 6}), {"a", "b"}, 3), (Numbers{0, 0, 0}));
}

TEST(NodeTopology, EquallyNearAdaptersTakeTurns) {
  const Names all{"a", "b", "c", "d"};
  const NodeTopology node = two_sockets({Names{"a", "b"}, Names{"c", "d"}});
  EXPECT_EQ(devices_of(node, all, 8), (Numbers{0, 1, 0, 1, 2, 3, 2, 3}));
  EXPECT_EQ(devices_of(node.confined_to({0}), all, 4), (Numbers{0, 1, 0, 1}));
  // Both on the other socket, or unknown to the topology.
  EXPECT_EQ(devices_of(node, {"c", "d"}, 4), (Numbers{0, 1, 0, 1}));
  EXPECT_EQ(devices_of(node, {"x", "y", "z"}, 10), (Numbers{0, 1, 2, 0, 1, 2, 0, 1, 2, 0}));
}

TEST(NodeTopology, ProcessesWithOneEndpointEachAreSpreadToo) {
  const Names all{"a", "b", "c", "d"};
  const NodeTopology node = two_sockets({Names{"a", "b"}, Names{"c", "d"}});
  Numbers bound(4);
  Numbers unbound(4);
  for (int process = 0; process < 8; ++process) {
    // Launchers often deal processes to the sockets in turn.
    ++bound[node.confined_to({process % 2 * 4 + process / 2}).device_for(0, all, process, 8)];
    ++unbound[node.device_for(0, all, process, 8)];
  }
  EXPECT_EQ(bound, (Numbers{2, 2, 2, 2}));
  EXPECT_EQ(unbound, (Numbers{4, 4, 0, 0}));
}

TEST(NodeTopology, MainThreadPinnedByOpenmpIsNotTakenForTheProcess) {
  const int given = omp_get_num_procs();
  cpu_set_t before;
  sched_getaffinity(0, sizeof before, &before);
  if (CPU_COUNT(&before) == given) GTEST_SKIP() << "needs OMP_PROC_BIND=true and two processors";
  EXPECT_EQ(std::ssize(NodeTopology().allowed()), given);
  cpu_set_t after;
  sched_getaffinity(0, sizeof after, &after);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace mpix::threads
