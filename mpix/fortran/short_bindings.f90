! Bindings of `use mpi` and mpif.h for the calls whose time the base's own would raise by a tenth or
! more. They are found first, and leave the PMPI_ names to the base.
module mpix_short_bindings
  use mpi, only: MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
  use mpix_c_calls
  implicit none
contains
  recursive integer(c_intptr_t) function address(buf)
    integer, intent(in) :: buf
    address = merge(c_bottom, loc(buf), loc(buf) == loc(MPI_BOTTOM))
  end function
end module

recursive subroutine MPI_Send(buf, count, datatype, dest, tag, comm, ierror)
  use mpix_short_bindings
  implicit none
  integer :: buf, count, datatype, dest, tag, comm, ierror
  ierror = c_send(address(buf), count, datatype, dest, tag, comm)
end subroutine

recursive subroutine MPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
  use mpix_short_bindings
  implicit none
  integer :: buf, count, datatype, dest, tag, comm, request, ierror
  ierror = c_isend(address(buf), count, datatype, dest, tag, comm, loc(request))
end subroutine

recursive subroutine MPI_Recv(buf, count, datatype, source, tag, comm, status, ierror)
  use mpix_short_bindings
  implicit none
  integer :: buf, count, datatype, source, tag, comm, status, ierror
  ierror = c_recv(address(buf), count, datatype, source, tag, comm, &
                  merge(c_status_ignore, loc(status), loc(status) == loc(MPI_STATUS_IGNORE)))
end subroutine

recursive subroutine MPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
  use mpix_short_bindings
  implicit none
  integer :: buf, count, datatype, source, tag, comm, request, ierror
  ierror = c_irecv(address(buf), count, datatype, source, tag, comm, loc(request))
end subroutine

recursive subroutine MPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm, ierror)
  use mpix_short_bindings
  implicit none
  integer :: sendbuf, recvbuf, count, datatype, op, comm, ierror
  ierror = c_allreduce(merge(c_in_place, address(sendbuf), loc(sendbuf) == loc(MPI_IN_PLACE)), &
                       address(recvbuf), count, datatype, op, comm)
end subroutine
