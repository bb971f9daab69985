/* G12: an endpoint's groups mix with the base's. */
#include "../validation.h"

static MPI_Group world;

static int group_size(MPI_Group group) {
  int size;
  OK(MPI_Group_size(group, &size));
  return size;
}

static void talk(int index) {
  MPI_Group all, common, extra, joined;
  int rank, result;
  OK(MPI_Group_rank(world, &rank));
  CHECK(rank == (index == 0 ? process : MPI_UNDEFINED));
  OK(MPI_Comm_group(MPI_COMM_TWORLD, &all));
  OK(MPI_Group_intersection(all, world, &common));
  OK(MPI_Group_difference(all, world, &extra));
  OK(MPI_Group_union(world, extra, &joined));
  CHECK(group_size(common) == processes && group_size(extra) == total - processes);
  OK(MPI_Group_compare(all, world, &result));
  CHECK(result == MPI_UNEQUAL);
  OK(MPI_Group_compare(joined, all, &result));
  CHECK(result == (processes == 1 ? MPI_IDENT : MPI_SIMILAR));

  MPI_Comm made;
  OK(MPI_Comm_create(MPI_COMM_TWORLD, world, &made));
  CHECK(index == 0 ? rank_in(made) == process : made == MPI_COMM_NULL);
  if (index == 0) {
    OK(MPI_Comm_free(&made));
    OK(MPI_Group_compare(common, world, &result));
    CHECK(result == MPI_IDENT);
    RAISES(MPI_Comm_create(MPI_COMM_WORLD, all, &made), MPI_ERR_GROUP);
    OK(MPI_Comm_create(MPI_COMM_WORLD, common, &made));
    CHECK(compare(made, MPI_COMM_WORLD) == MPI_CONGRUENT);
    check_communication(made);
    OK(MPI_Comm_free(&made));
  }
  /* The ur-endpoint's MPI_COMM_SELF is the base's, and its neighbour's an endpoint's. */
  if (index < 2) {
    RAISES(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_PROCESS, 1 - index, 0, &made),
           MPI_ERR_COMM);
  }
  OK(MPI_Group_free(&all));
  OK(MPI_Group_free(&common));
  OK(MPI_Group_free(&extra));
  OK(MPI_Group_free(&joined));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
  create_endpoints();
  on_attached_threads(talk);
  OK(MPI_Group_free(&world));
  return end();
}
