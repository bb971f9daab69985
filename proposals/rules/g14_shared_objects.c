/* G14: endpoints may use predefined datatypes, keyvals, infos and error classes all at once. */
#include <stdio.h>
#include <string.h>

#include "../validation.h"

enum { rounds = 2000 };

static MPI_Info shared_info;
static MPI_Comm duplicate_of_self;

static int count_deletion(MPI_Datatype type, int keyval, void* value, void* state) {
  (void)type, (void)keyval, (void)state;
  ++*(int*)value;
  return MPI_SUCCESS;
}

static void use_datatype(void) {
  for (int round = 0; round < rounds; ++round) {
    int deletions = 0, keyval, found, length, *value;
    char name[MPI_MAX_OBJECT_NAME];
    OK(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, count_deletion, &keyval, NULL));
    for (int times = 1; times <= 50; ++times) {
      OK(MPI_Type_set_attr(MPI_INT, keyval, &deletions));
      OK(MPI_Type_get_attr(MPI_INT, keyval, &value, &found));
      OK(MPI_Type_delete_attr(MPI_INT, keyval));
      CHECK(found && value == &deletions && deletions == times);
    }
    OK(MPI_Type_free_keyval(&keyval));
    OK(MPI_Type_set_name(MPI_INT, round % 2 == 0 ? "short" : "a longer name"));
    OK(MPI_Type_get_name(MPI_INT, name, &length));
    CHECK(strcmp(name, "short") == 0 || strcmp(name, "a longer name") == 0);
  }
}

static void use_info(int index) {
  char key[16];
  snprintf(key, sizeof key, "%d", index);
  for (int round = 0; round < rounds; ++round) {
    OK(MPI_Info_set(shared_info, key, "value"));
    OK(MPI_Comm_set_info(handles[index], shared_info));
    if (index == 0) OK(MPI_Comm_set_info(duplicate_of_self, shared_info));
    OK(MPI_Info_delete(shared_info, key));
  }
}

static void use_error_classes(int index) {
  for (int round = 0; round < 10; ++round) {
    int added, code, length;
    char own[32], found[MPI_MAX_ERROR_STRING];
    snprintf(own, sizeof own, "error %d of endpoint %d", round, index);
    OK(MPI_Add_error_class(&added));
    OK(MPI_Add_error_code(added, &code));
    OK(MPI_Add_error_string(code, own));
    OK(MPI_Barrier(handles[index]));
    RAISES(code, added);
    OK(MPI_Error_string(code, found, &length));
    CHECK(strcmp(found, own) == 0);
  }
}

static void use_all(int index) {
  OK(MPI_Barrier(handles[index]));
  use_datatype();
  OK(MPI_Barrier(handles[index]));
  use_info(index);
  OK(MPI_Barrier(handles[index]));
  use_error_classes(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  OK(MPI_Info_create(&shared_info));
  OK(MPI_Comm_dup(MPI_COMM_SELF, &duplicate_of_self));
  on_threads(count, use_all);
  OK(MPI_Comm_free(&duplicate_of_self));
  OK(MPI_Info_free(&shared_info));
  free_handles(count);
  return end();
}
