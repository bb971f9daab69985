// Every rank writes lines to std::cout, after turning its synchronisation with stdio off.
#include <mpi.h>

#include <iostream>
#include <string>

int main() {
  std::ios::sync_with_stdio(false);
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::string line = "a line of rank " + std::to_string(rank) + "\n";
  for (int i = 0; i < 20000; ++i) std::cout << line;
  return MPI_Finalize();
}
