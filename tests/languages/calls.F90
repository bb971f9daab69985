! Every call and constant of a Fortran module, on two processes. F08 chooses the module.
#ifdef F08
#define COMM type(MPI_Comm)
#define ENDPOINT type(MPIX_Endpoint)
#define REQUEST type(MPI_Request)
#define WINDOW type(MPI_Win)
#define FILE type(MPI_File)
#define DATATYPE type(MPI_Datatype)
#define STATUS type(MPI_Status)
#define STATUSES(n) type(MPI_Status), dimension(n)
#define TAG_OF(status) status%MPI_TAG
#define NTH(statuses, n) statuses(n)
#else
#define COMM integer
#define ENDPOINT integer
#define REQUEST integer
#define WINDOW integer
#define FILE integer
#define DATATYPE integer
#define STATUS integer, dimension(MPI_STATUS_SIZE)
#define STATUSES(n) integer, dimension(MPI_STATUS_SIZE, n)
#define TAG_OF(status) status(MPI_TAG)
#define NTH(statuses, n) statuses(:, n)
#endif
program calls
#ifdef F08
  use mpi_f08
  use mpix_endpoints_f08
#else
  use mpi
  use mpix_endpoints
#endif
  use omp_lib
  implicit none
  integer :: provided, process, answer, position, ierror
  integer(MPI_ADDRESS_KIND) :: attribute
  logical :: flag
  ENDPOINT :: endpoints(2)
  COMM :: handles(2), threadcomm

  call MPIX_Endpoint_init(MPI_THREAD_MULTIPLE, provided, ierror)
  call check(ierror == MPI_SUCCESS .and. provided == MPI_THREAD_MULTIPLE, __LINE__)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, process, ierror)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_ENDPOINTS_KEY, attribute, flag, ierror)
  call check(flag .and. attribute == 8, __LINE__)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_ENDPOINTS_ADVISED, attribute, flag, ierror)
  call check(flag .and. attribute >= 1 .and. attribute <= 8, __LINE__)

  call MPIX_Endpoint_create(2, endpoints, ierror)
  call check(all(endpoints /= MPIX_ENDPOINT_NULL) .and. .not. endpoints(1) == endpoints(2), __LINE__)
  call MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles, ierror)
  call MPI_Comm_compare(handles(1), handles(2), answer, ierror)
  call check(answer == MPIX_ALIASED, __LINE__)
  call MPIX_Comm_endpoint_rank(handles(1), 1, 0, answer, ierror)
  call check(answer == 2, __LINE__)
  call MPIX_Comm_endpoint_origin(MPIX_COMM_TWORLD, 2, answer, position, ierror)
  call check(answer == 1 .and. position == 0, __LINE__)
  call MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, threadcomm, ierror)
  call MPIX_Comm_test_threadcomm(threadcomm, flag, ierror)
  call check(flag, __LINE__)
  call MPIX_Comm_test_threadcomm(MPI_COMM_WORLD, flag, ierror)
  call check(.not. flag, __LINE__)

  !$omp parallel num_threads(2)
  call run_thread(omp_get_thread_num())
  !$omp end parallel

  call MPIX_Threadcomm_free(threadcomm, ierror)
  call check(threadcomm == MPI_COMM_NULL, __LINE__)
  call MPIX_Endpoint_create(2, endpoints, ierror)
  call MPI_Error_class(ierror, answer, provided)
  call check(answer == MPIX_ERR_ENDPOINTS, __LINE__)
  call MPI_Finalize(ierror)
  print '(a)', 'all passed'

contains

  subroutine check(holds, line)
    logical, intent(in) :: holds
    integer, intent(in) :: line
    if (holds) return
    print '(a, i0)', 'failed at line ', line
    error stop 1
  end subroutine

  subroutine run_thread(thread)
    integer, intent(in) :: thread
    integer :: code
    COMM :: part
    call MPIX_Thread_attach(endpoints(thread + 1), code)
    call talk(MPIX_COMM_TWORLD, 2 * process + thread, 4)
    call talk(MPIX_COMM_PROCESS, thread, 2)
    call use_short_bindings(MPIX_COMM_TWORLD, 2 * process + thread)
    call use_window(MPIX_COMM_TWORLD, 2 * process + thread)
    call use_file(MPIX_COMM_TWORLD, 2 * process + thread)
    call MPIX_Thread_detach(endpoints(thread + 1), code)
    call check(code == MPI_SUCCESS, __LINE__)

    call MPI_Comm_split_type(handles(thread + 1), MPIX_COMM_TYPE_ADDRESS_SPACE, 0, MPI_INFO_NULL, &
                             part, code)
    call talk(part, thread, 2)
    call MPI_Comm_free(part, code)
    call MPI_Comm_free(handles(thread + 1), code)

    call MPIX_Threadcomm_start(threadcomm, code)
    call talk(threadcomm, 2 * process + thread, 4)
    call MPIX_Threadcomm_finish(threadcomm, code)
    call check(code == MPI_SUCCESS, __LINE__)
  end subroutine

  ! Fortran has its own MPI_IN_PLACE, MPI_STATUS_IGNORE and datatypes, and passes array sections.
  subroutine talk(comm, rank, ranks)
    COMM, intent(in) :: comm
    integer, intent(in) :: rank, ranks
    integer :: code, sent(6)
    integer, asynchronous :: received(3)
    double precision :: total
    REQUEST :: request
    sent = rank * [1, 0, 2, 0, 3, 0]
    call MPI_Irecv(received, 3, MPI_INTEGER, MPI_ANY_SOURCE, 0, comm, request, code)
    call MPI_Send(sent(1:5:2), 3, MPI_INTEGER, modulo(rank + 1, ranks), 0, comm, code)
    call MPI_Wait(request, MPI_STATUS_IGNORE, code)
    call check(all(received == modulo(rank - 1, ranks) * [1, 2, 3]), __LINE__)
    total = rank
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, comm, code)
    call check(nint(2 * total) == ranks * (ranks - 1), __LINE__)
  end subroutine

  ! Each kind of argument that the library's own bindings convert, or leave to the base's.
  subroutine use_short_bindings(comm, rank)
    COMM, intent(in) :: comm
    integer, intent(in) :: rank
    integer :: code, other, class, sums(4), spaced(4)
    integer, volatile, asynchronous :: sent(2, 2), received(2, 2)
    integer(MPI_ADDRESS_KIND) :: places(1)
    DATATYPE :: absolute
    REQUEST :: requests(2)
    STATUS :: status
    STATUSES(2) :: statuses
    other = 3 - rank
    sent = reshape(rank + [1, 2, 3, 4], [2, 2])
    call MPI_Irecv(received, 4, MPI_INTEGER, other, MPI_ANY_TAG, comm, requests(1), code)
    call MPI_Isend(sent, 4, MPI_INTEGER, other, 7, comm, requests(2), code)
    call MPI_Waitall(2, requests, statuses, code)
    status = NTH(statuses, 1)
    call check(all(received == sent - rank + other) .and. TAG_OF(status) == 7, __LINE__)
    call check(requests(1) == MPI_REQUEST_NULL .and. requests(2) == MPI_REQUEST_NULL, __LINE__)

    call MPI_Get_address(received, places(1), code)
    call MPI_Type_create_hindexed(1, [4], places, MPI_INTEGER, absolute, code)
    call MPI_Type_commit(absolute, code)
    call MPI_Send(MPI_BOTTOM, 1, absolute, other, 8, comm, code)
    call MPI_Recv(MPI_BOTTOM, 1, absolute, other, MPI_ANY_TAG, comm, status, code)
    call check(all(received == sent) .and. TAG_OF(status) == 8, __LINE__)
    call MPI_Type_free(absolute, code)

    spaced = 0
    call MPI_Send(sent(1, 2), 2, MPI_INTEGER, other, 0, comm, code)
    call MPI_Recv(spaced(1:3:2), 2, MPI_INTEGER, other, 0, comm, MPI_STATUS_IGNORE, code)
    call check(all(spaced == [other + 3, 0, other + 4, 0]), __LINE__)
    call MPI_Allreduce([1, rank, 2, 0], sums, 4, MPI_INTEGER, MPI_SUM, comm, code)
    call check(all(sums == [4, 6, 8, 0]), __LINE__)
#ifdef F08
    received = 0
    call MPI_Irecv(received(1, :), 2, MPI_INTEGER, other, 0, comm, requests(1))
    call MPI_Isend(sent(2, :), 2, MPI_INTEGER, other, 0, comm, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(received == reshape([other + 2, 0, other + 4, 0], [2, 2])), __LINE__)
    call send_components(comm, rank)
#endif
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN, code)
    call MPI_Send(sent, 1, MPI_INTEGER, 4, 0, comm, code)
    call MPI_Error_class(code, class, other)
    call check(class == MPI_ERR_RANK, __LINE__)
  end subroutine

#ifdef F08
  ! One component of each record lies apart from the next, though the stride is one.
  subroutine send_components(comm, rank)
    COMM, intent(in) :: comm
    integer, intent(in) :: rank
    type :: pair
      integer :: first, second
    end type
    type(pair), target :: pairs(2)
    integer, pointer :: seconds(:)
    integer :: received(2)
    pairs = [pair(1, 2), pair(3, 4)]
    seconds => pairs%second
    call MPI_Send(pairs%first, 2, MPI_INTEGER, rank, 0, comm)
    call MPI_Recv(received, 2, MPI_INTEGER, rank, 0, comm, MPI_STATUS_IGNORE)
    call check(all(received == [1, 3]), __LINE__)
    call MPI_Send(seconds, 2, MPI_INTEGER, rank, 0, comm)
    call MPI_Recv(received, 2, MPI_INTEGER, rank, 0, comm, MPI_STATUS_IGNORE)
    call check(all(received == [2, 4]), __LINE__)
  end subroutine
#endif

  ! Fortran gets a window's attributes as numbers, where C gets pointers.
  subroutine use_window(comm, rank)
    COMM, intent(in) :: comm
    integer, intent(in) :: rank
    integer, volatile :: memory(2)
    integer, asynchronous :: sent
    integer :: code
    integer(MPI_ADDRESS_KIND) :: bytes, unit
    logical :: found
    WINDOW :: handle
    memory = 0
    sent = rank + 1
    call MPI_Win_create(memory, 8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, comm, handle, code)
    call MPI_Win_get_attr(handle, MPI_WIN_SIZE, bytes, found, code)
    call MPI_Win_get_attr(handle, MPI_WIN_DISP_UNIT, unit, found, code)
    call check(found .and. bytes == 8 .and. unit == 4, __LINE__)
    call MPI_Win_fence(0, handle, code)
    call MPI_Put(sent, 1, MPI_INTEGER, 3 - rank, 0_MPI_ADDRESS_KIND, 1, MPI_INTEGER, handle, code)
    call MPI_Accumulate(sent, 1, MPI_INTEGER, 0, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, MPI_SUM, &
                        handle, code)
    call MPI_Win_fence(0, handle, code)
    call check(memory(1) == 4 - rank .and. memory(2) == merge(10, 0, rank == 0), __LINE__)
    call MPI_Win_free(handle, code)
    call check(handle == MPI_WIN_NULL, __LINE__)
  end subroutine

  ! A file's handle is converted, unlike all others. The four ranks interleave their integers.
  subroutine use_file(comm, rank)
    COMM, intent(in) :: comm
    integer, intent(in) :: rank
    integer :: code, index, id, whole(8)
    integer, asynchronous :: own(2)
    character(32) :: name
    FILE :: handle
    DATATYPE :: spaced
    REQUEST :: request
    id = getpid()
    call MPI_Bcast(id, 1, MPI_INTEGER, 0, comm, code)
    write (name, '(a, i0)') 'mpix-fortran-', id
    call MPI_File_open(comm, name, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, handle, code)
    call MPI_Type_vector(2, 1, 4, MPI_INTEGER, spaced, code)
    call MPI_Type_commit(spaced, code)
    call MPI_File_set_view(handle, 4_MPI_OFFSET_KIND * rank, MPI_INTEGER, spaced, 'native', &
                           MPI_INFO_NULL, code)
    call MPI_Type_free(spaced, code)
    own = rank + [0, 4]
    call MPI_File_iwrite_all(handle, own, 2, MPI_INTEGER, request, code)
    call MPI_Wait(request, MPI_STATUS_IGNORE, code)
    call MPI_File_set_view(handle, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', &
                           MPI_INFO_NULL, code)
    call MPI_File_read(handle, whole, 8, MPI_INTEGER, MPI_STATUS_IGNORE, code)
    call check(all(whole == [(index, index = 0, 7)]), __LINE__)
    call MPI_File_close(handle, code)
    call check(code == MPI_SUCCESS .and. handle == MPI_FILE_NULL, __LINE__)
  end subroutine
end program
