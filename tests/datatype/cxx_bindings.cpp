// An op and an error handler from the base's C++ bindings, on an endpoint.
#undef MPICH_SKIP_MPICXX
#include <mpi.h>
#include <mpix/endpoints.h>

#include <cstdlib>
#include <thread>

namespace {

int raised_class = MPI_SUCCESS;
MPI_Comm raised_on = MPI_COMM_NULL;

void add(const void* left, void* right, int count, const MPI::Datatype& type) {
  if (type != MPI::INT || count != 1) std::abort();
  *static_cast<int*>(right) += *static_cast<const int*>(left);
}

void note_error(MPI::Comm& comm, int* code, ...) {
  raised_on = comm;
  raised_class = MPI::Get_error_class(*code);
}

}  // namespace

int main() {
  MPI::Init();
  MPI_Comm handles[2];
  MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles);
  MPI::Op op;
  op.Init(add, true);
  int sums[2] = {1, 2};
  const auto reduce = [&](int i) {
    MPI_Allreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, op, handles[i]);
  };
  std::thread second(reduce, 1);
  reduce(0);
  second.join();
  op.Free();

  MPI::Errhandler handler = MPI::Comm::Create_errhandler(note_error);
  MPI_Comm_set_errhandler(handles[1], handler);
  handler.Free();
  MPI_Comm_call_errhandler(handles[1], MPI_ERR_TAG);
  const bool right =
      sums[0] == 3 && sums[1] == 3 && raised_class == MPI_ERR_TAG && raised_on == handles[1];
  for (MPI_Comm& handle : handles) MPI_Comm_free(&handle);
  MPI::Finalize();
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
