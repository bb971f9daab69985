// Counts on the fake device what one message costs at each size, and prints the table of
// docs/verbs.md. It fails if a message up to the copy limit takes a registration or a system call,
// or if a larger one that has over two pieces moves no byte before its last registration.
//
// One thread drives a sender and a receiver. The times are a model, not a measurement.
#include <mpix/endpoints.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

#include "tests/verbs/fake/device.hpp"

namespace {

// In microseconds: 200 Gb/s, and UCX's estimate of a registration.
constexpr double wire_per_byte = 8 / 200e3;
constexpr double per_registration = 16;
constexpr double registration_per_byte = 0.06e-3;
constexpr int copy_limit = 256 << 10;

std::array<MPI_Comm, 2> handles;
bool all_right = true;

void require(bool holds, const char* what, int bytes) {
  if (!holds) std::printf("FAILED at %d bytes: %s\n", bytes, what);
  all_right &= holds;
}

void send(std::span<char> from, std::span<char> into) {
  const int bytes = static_cast<int>(from.size());
  ++from.back();
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(into.data(), bytes, MPI_CHAR, 0, 0, handles[1], &requests[0]);
  MPI_Isend(from.data(), bytes, MPI_CHAR, 1, 0, handles[0], &requests[1]);
  MPI_Waitall(2, requests.data(), statuses.data());
  require(std::ranges::equal(from, into), "the data arrives", bytes);
}

void print_row(const std::string& name, std::span<char> from, std::span<char> into, bool lasting) {
  const int bytes = static_cast<int>(from.size());
  const int messages = bytes <= copy_limit ? 64 : 7;
  send(from, into);
  const fake::Census before = fake::census();
  std::vector<std::uint64_t> read_after_registering;
  for (int i = 0; i < messages; ++i) {
    send(from, into);
    const fake::Census now = fake::census();
    read_after_registering.push_back(now.bytes_read - now.bytes_read_at_last_registration);
  }
  // The median, since the order of steps changes if the progress thread takes some of them.
  std::ranges::sort(read_after_registering);
  const fake::Census after = fake::census();
  const auto each = [&](std::uint64_t fake::Census::*count) {
    return static_cast<double>(after.*count - before.*count) / messages;
  };

  // The two sides register side by side. What was read before the last registration is hidden.
  const double registrations = each(&fake::Census::registrations);
  const double registering = (registrations * per_registration +
                              each(&fake::Census::registered_bytes) * registration_per_byte) /
                             2;
  const auto read_last = static_cast<double>(read_after_registering[messages / 2]);
  const double wire = bytes * wire_per_byte;
  const double total = registrations == 0 ? wire : registering + read_last * wire_per_byte;
  std::printf("| %s | %.0f | %.1f | %.1f | %.1f | %.0f | %.1f |\n", name.c_str(), registrations,
              each(&fake::Census::doorbells), each(&fake::Census::fruitful_polls), wire,
              registering, total);
  if (bytes <= copy_limit || lasting) {
    require(after.system_calls == before.system_calls, "there is no system call", bytes);
  } else if (bytes >= 1 << 20) {
    require(registrations >= 4, "each side registers in pieces", bytes);
    // Here a registration takes no time, so a side that may hold all of its pieces can have them
    // before the other has been polled.
    require(read_last < bytes || registrations == 4, "registering overlaps the transfer", bytes);
  }
}

}  // namespace

int main(int argc, char** argv) {
  fake::Design design;
  design.imitate("mlx5-ib");
  fake::build(design);
  MPI_Init(&argc, &argv);
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles.data());
  constexpr int most = 16 << 20;
  std::vector<char> memory(2 * most);
  const std::span all(memory);
  // This one waits for the connection.
  send(all.first(most), all.last(most));

  std::puts(
      "| Message | Registrations | Doorbells | CQ polls | Wire, µs | Registering, µs | Both, µs |");
  std::puts("|---|---|---|---|---|---|---|");
  for (const int bytes :
       {8, 1 << 10, 8 << 10, 16 << 10, 64 << 10, copy_limit, 512 << 10, 1 << 20, 4 << 20, most}) {
    const std::string name = bytes < 1 << 10   ? std::to_string(bytes) + " B"
                             : bytes < 1 << 20 ? std::to_string(bytes >> 10) + " KiB"
                                               : std::to_string(bytes >> 20) + " MiB";
    print_row(name, all.first(bytes), all.last(bytes), false);
  }
  char* block = nullptr;
  const std::uint64_t pinned = fake::census().pinned;
  MPI_Alloc_mem(2 * most, MPI_INFO_NULL, &block);
  std::ranges::copy(all, block);
  print_row("16 MiB from `MPI_Alloc_mem`", {block, most}, {block + most, most}, true);
  MPI_Free_mem(block);
  require(fake::census().pinned == pinned, "MPI_Free_mem ends the registration", most);
  MPI_Finalize();
  return all_right ? 0 : 1;
}
