/* The settings and statistics as variables of MPI_T, beside the base's own. */
#include <string.h>

#include "tests/hazards/job.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)

/* MPICH 3.4.3 ends the job on an error of MPI_T. */
enum { base_returns_errors = MPI_VERSION >= 4 };

static MPI_T_cvar_handle setting(const char* name) {
  int index = -1, count = 0;
  MPI_T_cvar_handle handle;
  OK(MPI_T_cvar_get_index(name, &index));
  OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
  CHECK(count <= 1024);
  return handle;
}

static int setting_is(const char* name, const char* expected) {
  char value[1024];
  MPI_T_cvar_handle handle = setting(name);
  OK(MPI_T_cvar_read(handle, value));
  OK(MPI_T_cvar_handle_free(&handle));
  return handle == MPI_T_CVAR_HANDLE_NULL && strcmp(value, expected) == 0;
}

/* Every name leads back to its index, and the base's come first. */
static void walk_lists(void) {
  char name[256];
  int count = 0, found = 0, length = 0, kind = 0, ours = 0;
  OK(MPI_T_cvar_get_num(&count));
  for (int index = 0; index < count; ++index) {
    length = sizeof name;
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    OK(MPI_T_cvar_get_index(name, &found));
    CHECK(found == index);
    ours += strncmp(name, "MPIX_", 5) == 0;
    CHECK(index > 0 || ours == 0);
  }
  CHECK(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) ==
        MPI_T_ERR_INVALID_INDEX);
  CHECK(MPI_T_category_get_info(-1, NULL, NULL, NULL, NULL, NULL, NULL, NULL) ==
        MPI_T_ERR_INVALID_INDEX);

  int category = 0, settings = 0, figures = 0, members[256];
  OK(MPI_T_category_get_index("MPIX", &category));
  OK(MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &settings, &figures, NULL));
  CHECK(settings == ours && ours > 10 && figures > 10);
  OK(MPI_T_category_get_pvars(category, figures, members));
  for (int member = 0; member < figures; ++member) {
    int binding = 0;
    length = sizeof name;
    OK(MPI_T_pvar_get_info(members[member], name, &length, NULL, &kind, NULL, NULL, NULL, NULL,
                           &binding, NULL, NULL, NULL));
    OK(MPI_T_pvar_get_index(name, kind, &found));
    CHECK(found == members[member] && binding == MPI_T_BIND_MPI_COMM);
  }
  OK(MPI_T_category_get_cvars(category, 1, members));
  length = 6;
  OK(MPI_T_cvar_get_info(members[0], name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
  CHECK(strcmp(name, "MPIX_") == 0);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle figure(const char* name, int kind, MPI_Comm comm) {
  int index = -1, count = 0;
  MPI_T_pvar_handle handle;
  OK(MPI_T_pvar_get_index(name, kind, &index));
  OK(MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &count));
  CHECK(count == 1);
  return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
  unsigned long long value = 99;
  OK(MPI_T_pvar_read(session, handle, &value));
  return value;
}

static void send_three(const MPI_Comm* handles) {
  char bytes[10] = "";
  for (int i = 0; i < 3; ++i) OK(MPI_Send(bytes, 10, MPI_CHAR, 1, 0, handles[0]));
  OK(MPI_Send(NULL, 0, MPI_CHAR, 1, 1, handles[0]));
  OK(MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, handles[1], MPI_STATUS_IGNORE));
  for (int i = 0; i < 3; ++i)
    OK(MPI_Recv(bytes, 10, MPI_CHAR, 0, 0, handles[1], MPI_STATUS_IGNORE));
}

/* The traffic goes by shm, since that was written to MPIX_TRANSPORTS. */
static void count_traffic(void) {
  MPI_Comm handles[2];
  OK(MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles));
  OK(MPI_T_pvar_session_create(&session));
  send_three(handles);
  MPI_T_pvar_handle sent = figure("mpix_shm_messages", MPI_T_PVAR_CLASS_COUNTER, handles[0]);
  MPI_T_pvar_handle bytes = figure("mpix_shm_bytes", MPI_T_PVAR_CLASS_AGGREGATE, handles[0]);
  MPI_T_pvar_handle silent = figure("mpix_shm_messages", MPI_T_PVAR_CLASS_COUNTER, handles[1]);
  MPI_T_pvar_handle plain = figure("mpix_shm_messages", MPI_T_PVAR_CLASS_COUNTER, MPI_COMM_WORLD);
  MPI_T_pvar_handle deepest =
      figure("mpix_deepest_unexpected", MPI_T_PVAR_CLASS_GENERIC, handles[1]);
  OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
  CHECK(MPI_T_pvar_stop(session, sent) == MPI_T_ERR_PVAR_NO_STARTSTOP);
  send_three(handles);
  CHECK(value_of(sent) == 4 && value_of(bytes) == 30 && value_of(silent) == 0);
  CHECK(value_of(plain) == 0 && value_of(deepest) >= 3);

  unsigned long long value = 0;
  OK(MPI_T_pvar_readreset(session, sent, &value));
  CHECK(value == 4 && value_of(sent) == 0 && value_of(bytes) == 30);
  OK(MPI_T_pvar_write(session, silent, &value));
  CHECK(value_of(silent) == 4);
  CHECK(MPI_T_pvar_reset(session, deepest) == MPI_T_ERR_PVAR_NO_WRITE);
  OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
  CHECK(value_of(bytes) == 0 && value_of(deepest) >= 3);

  int index = 0, count = 0;
  CHECK(!base_returns_errors || MPI_T_pvar_get_index("mpix_shm_bytes", MPI_T_PVAR_CLASS_TIMER,
                                                     &index) == MPI_T_ERR_INVALID_NAME);
  OK(MPI_T_pvar_get_index("mpix_shm_bytes", MPI_T_PVAR_CLASS_AGGREGATE, &index));
  MPI_Comm stale = handles[0];
  for (int i = 0; i < 2; ++i) OK(MPI_Comm_free(&handles[i]));
  CHECK(MPI_T_pvar_handle_alloc(session, index, &stale, &plain, &count) == MPI_T_ERR_INVALID);
  CHECK(value_of(sent) == 0);
  OK(MPI_T_pvar_handle_free(session, &sent));
  CHECK(sent == MPI_T_PVAR_HANDLE_NULL);
}

int main(void) {
  int provided = 0, before = 0, after = 0;
  CHECK(!base_returns_errors || MPI_T_cvar_get_num(&before) == MPI_T_ERR_NOT_INITIALIZED);
  OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
  walk_lists();
  CHECK(setting_is("MPIX_LOCK", "ordinary") && setting_is("MPIX_BIND", "none"));
  MPI_T_cvar_handle transports = setting("MPIX_TRANSPORTS");
  OK(MPI_T_cvar_write(transports, "shm"));
  CHECK(MPI_T_cvar_write(transports, "pigeon") == MPI_T_ERR_INVALID);
  OK(MPI_T_pvar_get_index("mpix_failovers", MPI_T_PVAR_CLASS_COUNTER, &before));

  begin();
  walk_lists();
  OK(MPI_T_pvar_get_index("mpix_failovers", MPI_T_PVAR_CLASS_COUNTER, &after));
  CHECK(after == before);
  CHECK(MPI_T_cvar_write(transports, "mpi") == MPI_T_ERR_CVAR_SET_NEVER);
  CHECK(setting_is("MPIX_TRANSPORTS", "shm") && setting_is("MPIX_BIND", "none"));
  count_traffic();
  MPI_Finalize();

  OK(MPI_T_pvar_session_free(&session));
  return MPI_T_finalize();
}
