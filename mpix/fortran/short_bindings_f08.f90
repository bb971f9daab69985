! The same as short_bindings.f90 for `use mpi_f08`, under the standard's specific names. The base
! takes array sections with gaps, for which it makes datatypes.
module mpix_short_bindings_f08
  use, intrinsic :: iso_c_binding, only: c_loc
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request, MPI_Status, MPI_BOTTOM, &
      MPI_IN_PLACE, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE, PMPI_Send, PMPI_Isend, PMPI_Recv, &
      PMPI_Irecv, PMPI_Allreduce
  use mpix_c_calls
  implicit none
contains
  recursive logical function contiguous(buf)
    type(*), dimension(..), intent(in) :: buf
    contiguous = .true.
    if (rank(buf) > 0) contiguous = is_contiguous(buf)
  end function

  recursive integer(c_intptr_t) function address(buf)
    type(*), dimension(..), intent(in), target :: buf
    address = transfer(c_loc(buf), address)
    if (address == loc(MPI_BOTTOM)) address = c_bottom
  end function

  recursive subroutine give(code, ierror)
    integer, intent(in) :: code
    integer, optional, intent(out) :: ierror
    if (present(ierror)) ierror = code
  end subroutine
end module

recursive subroutine MPI_Send_f08ts(buf, count, datatype, dest, tag, comm, ierror)
  use mpix_short_bindings_f08
  implicit none
  type(*), dimension(..), target :: buf
  integer :: count, dest, tag
  type(MPI_Datatype) :: datatype
  type(MPI_Comm) :: comm
  integer, optional :: ierror
  if (contiguous(buf)) then
    call give(c_send(address(buf), count, datatype%MPI_VAL, dest, tag, comm%MPI_VAL), ierror)
  else
    call PMPI_Send(buf, count, datatype, dest, tag, comm, ierror)
  end if
end subroutine

recursive subroutine MPI_Isend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use mpix_short_bindings_f08
  implicit none
  type(*), dimension(..), target :: buf
  integer :: count, dest, tag
  type(MPI_Datatype) :: datatype
  type(MPI_Comm) :: comm
  type(MPI_Request) :: request
  integer, optional :: ierror
  if (contiguous(buf)) then
    call give(c_isend(address(buf), count, datatype%MPI_VAL, dest, tag, comm%MPI_VAL, &
                      loc(request)), ierror)
  else
    call PMPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
  end if
end subroutine

recursive subroutine MPI_Recv_f08ts(buf, count, datatype, source, tag, comm, status, ierror)
  use mpix_short_bindings_f08
  implicit none
  type(*), dimension(..), target :: buf
  integer :: count, source, tag
  type(MPI_Datatype) :: datatype
  type(MPI_Comm) :: comm
  type(MPI_Status) :: status
  integer, optional :: ierror
  if (contiguous(buf)) then
    call give(c_recv(address(buf), count, datatype%MPI_VAL, source, tag, comm%MPI_VAL, &
                     merge(c_status_ignore, loc(status), loc(status) == loc(MPI_STATUS_IGNORE))), ierror)
  else
    call PMPI_Recv(buf, count, datatype, source, tag, comm, status, ierror)
  end if
end subroutine

recursive subroutine MPI_Irecv_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
  use mpix_short_bindings_f08
  implicit none
  type(*), dimension(..), target :: buf
  integer :: count, source, tag
  type(MPI_Datatype) :: datatype
  type(MPI_Comm) :: comm
  type(MPI_Request) :: request
  integer, optional :: ierror
  if (contiguous(buf)) then
    call give(c_irecv(address(buf), count, datatype%MPI_VAL, source, tag, comm%MPI_VAL, &
                      loc(request)), ierror)
  else
    call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
  end if
end subroutine

recursive subroutine MPI_Waitall_f08(count, requests, statuses, ierror)
  use mpix_short_bindings_f08
  implicit none
  integer :: count
  type(MPI_Request) :: requests(count)
  type(MPI_Status) :: statuses(*)
  integer, optional :: ierror
  call give(c_waitall(count, loc(requests), merge(c_status_ignore, loc(statuses), &
                                                  loc(statuses) == loc(MPI_STATUSES_IGNORE))), ierror)
end subroutine

recursive subroutine MPI_Allreduce_f08ts(sendbuf, recvbuf, count, datatype, op, comm, ierror)
  use mpix_short_bindings_f08
  implicit none
  type(*), dimension(..), target :: sendbuf, recvbuf
  integer :: count
  type(MPI_Datatype) :: datatype
  type(MPI_Op) :: op
  type(MPI_Comm) :: comm
  integer, optional :: ierror
  if (contiguous(sendbuf) .and. contiguous(recvbuf)) then
    call give(c_allreduce(merge(c_in_place, address(sendbuf), address(sendbuf) == loc(MPI_IN_PLACE)), &
                          address(recvbuf), count, datatype%MPI_VAL, op%MPI_VAL, comm%MPI_VAL), ierror)
  else
    call PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm, ierror)
  end if
end subroutine
