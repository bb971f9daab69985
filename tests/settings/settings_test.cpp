// The settings' table and its parser.
#include "core/settings.hpp"

#include <gtest/gtest.h>

#include "core/error.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;
using net::TransportId;

Settings read(std::vector<const char*> environment) {
  environment.push_back(nullptr);
  return read_settings(environment.data());
}

std::string error_of(const std::string& entry) {
  try {
    read({entry.c_str()});
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Settings, DefaultsOfTheTableAreThoseOfTheStructs) {
  const Settings settings = read({"PATH=/bin", "MPIX_VERBS_MODE=", "MPIX_LOCK"});
  for (const TransportId path : net::all_transports) EXPECT_TRUE(settings.transports.has(path));
  EXPECT_FALSE(settings.max_endpoints);
  EXPECT_FALSE(settings.ordinary_lock);
  EXPECT_TRUE(settings.verbs == net::verbs::Options{});
  EXPECT_TRUE(settings.warnings.empty());
}

TEST(Settings, TakesValuesAsPeopleTypeThem) {
  const Settings settings =
      read({"MPIX_TRANSPORTS= Verbs , THREAD", "MPIX_LOCK=Ordinary", "MPIX_MAX_ENDPOINTS= 1 K ",
            "MPIX_VERBS_MODE=UD", "MPIX_VERBS_CQ_SIZE=64k", "MPIX_VERBS_PKEY=0X8001",
            "MPIX_VERBS_DEVICES=mlx5_0:01 Mlx5_1,", "MPIX_VERBS_GID_INDEX=Auto"});
  net::TransportSet expected;
  expected.add(TransportId::thread);
  expected.add(TransportId::verbs);
  EXPECT_TRUE(settings.transports == expected);
  EXPECT_TRUE(settings.ordinary_lock);
  EXPECT_EQ(settings.max_endpoints, 1024);
  EXPECT_EQ(settings.verbs.mode, net::verbs::Mode::ud);
  EXPECT_EQ(settings.verbs.cq_size, 65536);
  EXPECT_EQ(settings.verbs.partition_key, 0x8001);
  EXPECT_EQ(settings.verbs.devices, (std::vector<std::string>{"mlx5_0:1", "Mlx5_1"}));
  EXPECT_FALSE(settings.verbs.gid_index);
}

TEST(Settings, TakesTimesWithFractionsAndUnits) {
  EXPECT_EQ(read({"MPIX_VERBS_TIMEOUT=0"}).verbs.timeout, 0ms);
  EXPECT_EQ(read({"MPIX_VERBS_TIMEOUT=1.5"}).verbs.timeout, 1500ms);
  EXPECT_EQ(read({"MPIX_VERBS_TIMEOUT=250 MS"}).verbs.timeout, 250ms);
  EXPECT_EQ(read({"MPIX_VERBS_TIMEOUT=2min"}).verbs.timeout, 2min);
  EXPECT_EQ(read({"MPIX_VERBS_TIMEOUT=0.00001"}).verbs.timeout, 1ms);
}

TEST(Settings, BadValueNamesTheSettingAndWhatItAccepts) {
  for (const Setting& setting : all_settings()) {
    EXPECT_EQ(error_of(fmt::format("{}=:", setting.name)),
              fmt::format("{} accepts {}, not ':'", setting.name, setting.accepts));
  }
}

TEST(Settings, RefusesValuesOutOfRange) {
  for (const char* entry :
       {"MPIX_MAX_ENDPOINTS=0", "MPIX_MAX_ENDPOINTS=-1", "MPIX_MAX_ENDPOINTS=8x",
        "MPIX_MAX_ENDPOINTS=1.5", "MPIX_VERBS_RC_LIMIT=4096m", "MPIX_VERBS_RC_LIMIT=99999999999",
        "MPIX_VERBS_RC_LIMIT=0x", "MPIX_VERBS_SERVICE_LEVEL=16", "MPIX_VERBS_TIMEOUT=-1",
        "MPIX_VERBS_TIMEOUT=nan", "MPIX_VERBS_TIMEOUT=inf", "MPIX_TRANSPORTS=,",
        "MPIX_TRANSPORTS=shm,tcp", "MPIX_VERBS_DEVICES=rxe0:0", "MPIX_VERBS_QPS_PER_PEER=9"}) {
    EXPECT_NE(error_of(entry), "accepted") << entry;
  }
}

TEST(Settings, TooSmallACqIsRefusedWithTheLeastThatWorks) {
  EXPECT_NE(error_of("MPIX_VERBS_CQ_SIZE=31").find("from 32"), std::string::npos);
  EXPECT_EQ(error_of("MPIX_VERBS_CQ_SIZE=32"), "accepted");
}

TEST(Settings, UnknownVariableGivesOneWarning) {
  const Settings settings = read({"MPIX_TRANSPORT=shm", "MPIR_CVAR_NOLOCAL=1"});
  ASSERT_EQ(settings.warnings.size(), 1U);
  EXPECT_TRUE(settings.warnings[0].starts_with("MPIX_TRANSPORT is not a setting"));
}

}  // namespace
}  // namespace mpix::core
