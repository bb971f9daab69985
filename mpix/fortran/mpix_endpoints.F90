! MPIX Endpoints for programs that `use mpi`. Fortran lets nothing share its module's name, so the
! attribute key MPIX_ENDPOINTS is MPIX_ENDPOINTS_KEY here. `recursive` keeps locals on the stack.
module mpix_endpoints
  use mpi, only: MPI_Init_thread
#ifdef BASE_HAS_THREADCOMM
  ! A second set would be ambiguous. These reach the same C functions.
  use mpi, only: MPIX_Threadcomm_init, MPIX_Threadcomm_start, MPIX_Threadcomm_finish, &
      MPIX_Threadcomm_free, MPIX_Comm_test_threadcomm
#endif
  use mpix_endpoints_c
  implicit none
  private
  public :: MPIX_ENDPOINTS_KEY, MPIX_ENDPOINTS_ADVISED, MPIX_ERR_ENDPOINTS, MPIX_ALIASED, &
            MPIX_COMM_TYPE_ADDRESS_SPACE
  public :: MPIX_Endpoint_init, MPIX_Endpoint_create, MPIX_Thread_attach, MPIX_Thread_detach, &
            MPIX_Comm_create_endpoints, MPIX_Threadcomm_init, MPIX_Threadcomm_start, &
            MPIX_Threadcomm_finish, MPIX_Threadcomm_free, MPIX_Comm_test_threadcomm, &
            MPIX_Comm_endpoint_rank, MPIX_Comm_endpoint_origin

  integer, parameter, public :: MPIX_ENDPOINT_NULL = endpoint_null
  integer, parameter, public :: MPIX_COMM_TWORLD = comm_tworld
  integer, parameter, public :: MPIX_COMM_PROCESS = comm_process

contains

  ! The base's own call also sets up its Fortran constants.
  subroutine MPIX_Endpoint_init(required, provided, ierror)
    integer, intent(in) :: required
    integer, intent(out) :: provided
    integer, intent(out) :: ierror
    call MPI_Init_thread(required, provided, ierror)
  end subroutine

  recursive subroutine MPIX_Endpoint_create(num_endpoints, endpoints, ierror)
    integer, intent(in) :: num_endpoints
    integer, intent(out) :: endpoints(*)
    integer, intent(out) :: ierror
    ierror = c_endpoint_create(num_endpoints, endpoints)
  end subroutine

  recursive subroutine MPIX_Thread_attach(endpoint, ierror)
    integer, intent(in) :: endpoint
    integer, intent(out) :: ierror
    ierror = c_thread_attach(endpoint)
  end subroutine

  recursive subroutine MPIX_Thread_detach(endpoint, ierror)
    integer, intent(in) :: endpoint
    integer, intent(out) :: ierror
    ierror = c_thread_detach(endpoint)
  end subroutine

  recursive subroutine MPIX_Comm_create_endpoints(parent, my_num_ep, info, handles, ierror)
    integer, intent(in) :: parent
    integer, intent(in) :: my_num_ep
    integer, intent(in) :: info
    integer, intent(out) :: handles(*)
    integer, intent(out) :: ierror
    ierror = c_comm_create_endpoints(parent, my_num_ep, info, handles)
  end subroutine

  recursive subroutine MPIX_Comm_endpoint_rank(comm, parent_rank, index, rank, ierror)
    integer, intent(in) :: comm
    integer, intent(in) :: parent_rank, index
    integer, intent(out) :: rank
    integer, intent(out) :: ierror
    ierror = c_comm_endpoint_rank(comm, parent_rank, index, rank)
  end subroutine

  recursive subroutine MPIX_Comm_endpoint_origin(comm, rank, parent_rank, index, ierror)
    integer, intent(in) :: comm
    integer, intent(in) :: rank
    integer, intent(out) :: parent_rank, index
    integer, intent(out) :: ierror
    ierror = c_comm_endpoint_origin(comm, rank, parent_rank, index)
  end subroutine

#ifndef BASE_HAS_THREADCOMM
  recursive subroutine MPIX_Threadcomm_init(comm, num_threads, threadcomm, ierror)
    integer, intent(in) :: comm
    integer, intent(in) :: num_threads
    integer, intent(out) :: threadcomm
    integer, intent(out) :: ierror
    ierror = c_threadcomm_init(comm, num_threads, threadcomm)
  end subroutine

  recursive subroutine MPIX_Threadcomm_start(threadcomm, ierror)
    integer, intent(in) :: threadcomm
    integer, intent(out) :: ierror
    ierror = c_threadcomm_start(threadcomm)
  end subroutine

  recursive subroutine MPIX_Threadcomm_finish(threadcomm, ierror)
    integer, intent(in) :: threadcomm
    integer, intent(out) :: ierror
    ierror = c_threadcomm_finish(threadcomm)
  end subroutine

  recursive subroutine MPIX_Threadcomm_free(threadcomm, ierror)
    integer, intent(inout) :: threadcomm
    integer, intent(out) :: ierror
    ierror = c_threadcomm_free(threadcomm)
  end subroutine

  recursive subroutine MPIX_Comm_test_threadcomm(comm, flag, ierror)
    integer, intent(in) :: comm
    logical, intent(out) :: flag
    integer, intent(out) :: ierror
    integer :: answer
    answer = 0
    ierror = c_comm_test_threadcomm(comm, answer)
    flag = answer /= 0
  end subroutine
#endif
end module
