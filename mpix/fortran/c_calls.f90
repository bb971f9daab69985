! The C functions behind the short bindings. They go by their MPI_ names, as the base's bindings
! do, so that a profiler in C sees them.
module mpix_c_calls
  use, intrinsic :: iso_c_binding, only: c_int, c_intptr_t
  implicit none

  integer(c_intptr_t), parameter :: c_bottom = 0, c_in_place = -1, c_status_ignore = 1

  abstract interface
    ! `result` is the address of a status or of a request.
    integer(c_int) function with_result(buf, count, datatype, rank, tag, comm, result) bind(c)
      import
      integer(c_intptr_t), value :: buf, result
      integer(c_int), value :: count, datatype, rank, tag, comm
    end function
  end interface

  procedure(with_result), bind(c, name="MPI_Isend") :: c_isend
  procedure(with_result), bind(c, name="MPI_Irecv") :: c_irecv
  procedure(with_result), bind(c, name="MPI_Recv") :: c_recv

  interface
    integer(c_int) function c_send(buf, count, datatype, rank, tag, comm) bind(c, name="MPI_Send")
      import
      integer(c_intptr_t), value :: buf
      integer(c_int), value :: count, datatype, rank, tag, comm
    end function

    integer(c_int) function c_waitall(count, requests, statuses) bind(c, name="MPI_Waitall")
      import
      integer(c_int), value :: count
      integer(c_intptr_t), value :: requests, statuses
    end function

    integer(c_int) function c_allreduce(sendbuf, recvbuf, count, datatype, op, comm) &
        bind(c, name="MPI_Allreduce")
      import
      integer(c_intptr_t), value :: sendbuf, recvbuf
      integer(c_int), value :: count, datatype, op, comm
    end function
  end interface
end module
