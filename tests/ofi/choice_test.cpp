// Which provider a process takes, from offers and nodes that are made up.
#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "net/ofi/library.hpp"
#include "net/ofi/transport.hpp"

namespace mpix::net::ofi {
namespace {

std::vector<std::pair<std::string, std::string>> offered;  // providers, with a domain each

int offer(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
          std::uint64_t /*flags*/, const fi_info* hints, fi_info** next) {
  for (const auto& [provider, domain] : offered) {
    fi_info& info = *(*next = load_library().copy_info(hints));
    info.fabric_attr->prov_name = strdup(provider.c_str());
    info.domain_attr->name = strdup(domain.c_str());
    info.addr_format = provider == "shm" ? FI_ADDR_STR : FI_SOCKADDR_IN;
    info.src_addr = std::calloc(1, sizeof(sockaddr_in));
    if (domain == "lo")
      static_cast<sockaddr_in*>(info.src_addr)->sin_addr = {htonl(INADDR_LOOPBACK)};
    next = &info.next;
  }
  return offered.empty() ? -FI_ENODATA : 0;
}

class Choice : public testing::Test {
 protected:
  void SetUp() override {
    library_.get_info = offer;
    job_.allowed = TransportSet::all();
    job_.place.processes = 2;
    job_.sysfs = testing::TempDir() + "/ofi-sysfs" + std::to_string(getpid());
    job_.library = &library_;
    if (const char* filter = std::getenv("FI_PROVIDER")) filter_ = filter;
    unsetenv("FI_PROVIDER");
  }
  void TearDown() override {
    std::filesystem::remove_all(job_.sysfs);
    filter_.empty() ? unsetenv("FI_PROVIDER") : setenv("FI_PROVIDER", filter_.c_str(), 1);
  }

  void write(const std::string& name, const std::string& contents) const {
    const std::filesystem::path path = job_.sysfs + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << contents;
  }
  std::string verdict() const {
    const Verdict found = survey(job_);
    std::string text = found.provider + (found.is_failure ? "failure: " : "") + found.reason;
    for (const std::string& domain : found.domains) text += " " + domain;
    return text;
  }

  Library library_ = load_library();
  Job job_;
  std::string filter_;
};

TEST_F(Choice, ANativeProviderComesFirstWithAllOfItsDevices) {
  offered = {{"tcp", "eth0"}, {"cxi", "cxi0"}, {"cxi", "cxi1"}};
  write("cxi/cxi0/device", "");
  EXPECT_EQ(verdict(), "cxi cxi0 cxi1");
}

TEST_F(Choice, TcpTakesTheInterfaceThatReachesTheJob) {
  offered = {
      {"shm", "shm"}, {"tcp;ofi_rxm", "eth0"}, {"net", "lo"}, {"net", "docker0"}, {"net", "eth0"}};
  write("net/docker0/bridge/stp_state", "0");
  EXPECT_EQ(verdict(), "net eth0");
  job_.place.node_processes = 2;
  EXPECT_EQ(verdict(), "net lo");
}

TEST_F(Choice, TcpDisplacesNoFastNetworkUnlessItIsAskedFor) {
  offered = {{"tcp", "eth0"}};
  write("infiniband/hfi1_0/ports/1/state", "1: DOWN\n");
  EXPECT_EQ(verdict(), "tcp eth0");
  write("infiniband/hfi1_0/ports/1/state", "4: ACTIVE\n");
  EXPECT_TRUE(verdict().starts_with(
      "tcp is not used, since the base may have a faster path through hfi1_0"));
  EXPECT_EQ(make_transport(job_)->open({}), nullptr);
  setenv("FI_PROVIDER", "^verbs", 1);
  EXPECT_TRUE(verdict().starts_with("tcp is not used"));
  setenv("FI_PROVIDER", "tcp", 1);
  EXPECT_EQ(verdict(), "tcp eth0");
}

TEST_F(Choice, LayeredProvidersAndTooFewDescriptorsLeaveTheJobToTheBase) {
  offered = {{"tcp;ofi_rxm", "eth0"}};
  EXPECT_TRUE(verdict().starts_with("tcp;ofi_rxm is not used"));
  offered = {{"tcp", "eth0"}};
  job_.place.processes = 100'000'000;
  EXPECT_NE(verdict().find("ulimit -Hn"), std::string::npos);
  job_.allowed.remove(TransportId::mpi);
  EXPECT_EQ(verdict(), "tcp eth0");
}

TEST_F(Choice, NoProviderIsAFailureOnlyWhereOneIsAskedFor) {
  offered = {};
  EXPECT_TRUE(verdict().starts_with("libfabric has no provider"));
  setenv("FI_PROVIDER", "cxi", 1);
  EXPECT_TRUE(verdict().starts_with("failure: ") && verdict().ends_with("FI_PROVIDER=cxi"));
  EXPECT_THROW(make_transport(job_)->open({}), Failure);
}

}  // namespace
}  // namespace mpix::net::ofi
