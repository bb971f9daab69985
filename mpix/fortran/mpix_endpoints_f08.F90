! MPIX Endpoints for programs that `use mpi_f08`. `recursive` keeps locals on the stack.
module mpix_endpoints_f08
  use mpi_f08, only: MPI_Comm, MPI_Info, MPI_Init_thread
#ifdef BASE_HAS_THREADCOMM
  ! A second set would be ambiguous. These reach the same C functions.
  use mpi_f08, only: MPIX_Threadcomm_init, MPIX_Threadcomm_start, MPIX_Threadcomm_finish, &
      MPIX_Threadcomm_free, MPIX_Comm_test_threadcomm
#endif
  use mpix_endpoints_c
  use mpix_short_bindings_f08, only: give
  implicit none
  private
  public :: MPIX_ENDPOINTS_KEY, MPIX_ENDPOINTS_ADVISED, MPIX_ERR_ENDPOINTS, MPIX_ALIASED, &
            MPIX_COMM_TYPE_ADDRESS_SPACE
  public :: MPIX_Endpoint_init, MPIX_Endpoint_create, MPIX_Thread_attach, MPIX_Thread_detach, &
            MPIX_Comm_create_endpoints, MPIX_Threadcomm_init, MPIX_Threadcomm_start, &
            MPIX_Threadcomm_finish, MPIX_Threadcomm_free, MPIX_Comm_test_threadcomm, &
            MPIX_Comm_endpoint_rank, MPIX_Comm_endpoint_origin
  public :: operator(==), operator(/=)

  type, bind(c), public :: MPIX_Endpoint
    integer(c_int) :: MPI_VAL
  end type

  type(MPIX_Endpoint), parameter, public :: MPIX_ENDPOINT_NULL = MPIX_Endpoint(endpoint_null)
  type(MPI_Comm), parameter, public :: MPIX_COMM_TWORLD = MPI_Comm(comm_tworld)
  type(MPI_Comm), parameter, public :: MPIX_COMM_PROCESS = MPI_Comm(comm_process)
  integer, parameter, public :: MPIX_ENDPOINTS = MPIX_ENDPOINTS_KEY

  interface operator(==)
    module procedure same
  end interface
  interface operator(/=)
    module procedure different
  end interface

contains

  elemental logical function same(one, other)
    type(MPIX_Endpoint), intent(in) :: one, other
    same = one%MPI_VAL == other%MPI_VAL
  end function

  elemental logical function different(one, other)
    type(MPIX_Endpoint), intent(in) :: one, other
    different = .not. same(one, other)
  end function

  ! The base's own call also sets up its Fortran constants.
  subroutine MPIX_Endpoint_init(required, provided, ierror)
    integer, intent(in) :: required
    integer, intent(out) :: provided
    integer, optional, intent(out) :: ierror
    call MPI_Init_thread(required, provided, ierror)
  end subroutine

  recursive subroutine MPIX_Endpoint_create(num_endpoints, endpoints, ierror)
    integer, intent(in) :: num_endpoints
    type(MPIX_Endpoint), intent(out) :: endpoints(num_endpoints)
    integer, optional, intent(out) :: ierror
    call give(c_endpoint_create(num_endpoints, endpoints%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Thread_attach(endpoint, ierror)
    type(MPIX_Endpoint), intent(in) :: endpoint
    integer, optional, intent(out) :: ierror
    call give(c_thread_attach(endpoint%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Thread_detach(endpoint, ierror)
    type(MPIX_Endpoint), intent(in) :: endpoint
    integer, optional, intent(out) :: ierror
    call give(c_thread_detach(endpoint%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Comm_create_endpoints(parent, my_num_ep, info, handles, ierror)
    type(MPI_Comm), intent(in) :: parent
    integer, intent(in) :: my_num_ep
    type(MPI_Info), intent(in) :: info
    type(MPI_Comm), intent(out) :: handles(my_num_ep)
    integer, optional, intent(out) :: ierror
    call give(c_comm_create_endpoints(parent%MPI_VAL, my_num_ep, info%MPI_VAL, handles%MPI_VAL), &
              ierror)
  end subroutine

  recursive subroutine MPIX_Comm_endpoint_rank(comm, parent_rank, index, rank, ierror)
    type(MPI_Comm), intent(in) :: comm
    integer, intent(in) :: parent_rank, index
    integer, intent(out) :: rank
    integer, optional, intent(out) :: ierror
    call give(c_comm_endpoint_rank(comm%MPI_VAL, parent_rank, index, rank), ierror)
  end subroutine

  recursive subroutine MPIX_Comm_endpoint_origin(comm, rank, parent_rank, index, ierror)
    type(MPI_Comm), intent(in) :: comm
    integer, intent(in) :: rank
    integer, intent(out) :: parent_rank, index
    integer, optional, intent(out) :: ierror
    call give(c_comm_endpoint_origin(comm%MPI_VAL, rank, parent_rank, index), ierror)
  end subroutine

#ifndef BASE_HAS_THREADCOMM
  recursive subroutine MPIX_Threadcomm_init(comm, num_threads, threadcomm, ierror)
    type(MPI_Comm), intent(in) :: comm
    integer, intent(in) :: num_threads
    type(MPI_Comm), intent(out) :: threadcomm
    integer, optional, intent(out) :: ierror
    call give(c_threadcomm_init(comm%MPI_VAL, num_threads, threadcomm%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Threadcomm_start(threadcomm, ierror)
    type(MPI_Comm), intent(in) :: threadcomm
    integer, optional, intent(out) :: ierror
    call give(c_threadcomm_start(threadcomm%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Threadcomm_finish(threadcomm, ierror)
    type(MPI_Comm), intent(in) :: threadcomm
    integer, optional, intent(out) :: ierror
    call give(c_threadcomm_finish(threadcomm%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Threadcomm_free(threadcomm, ierror)
    type(MPI_Comm), intent(inout) :: threadcomm
    integer, optional, intent(out) :: ierror
    call give(c_threadcomm_free(threadcomm%MPI_VAL), ierror)
  end subroutine

  recursive subroutine MPIX_Comm_test_threadcomm(comm, flag, ierror)
    type(MPI_Comm), intent(in) :: comm
    logical, intent(out) :: flag
    integer, optional, intent(out) :: ierror
    integer :: answer
    answer = 0
    call give(c_comm_test_threadcomm(comm%MPI_VAL, answer), ierror)
    flag = answer /= 0
  end subroutine
#endif
end module
