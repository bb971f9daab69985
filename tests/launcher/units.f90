! Each rank has its own units, and the base still knows its MPI_STATUS_IGNORE. With an argument,
! rank 1 aborts within an output statement.
program units
  use mpi
  implicit none
  integer :: rank, other, line, error
  character(16) :: name

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  write(name, '(a, i0)') 'unit.', rank
  open(10, file=name)
  do line = 1, 3
    write(10, '(i0)') rank
    write(*, '(i0)', advance='no') rank
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  print '(a, i0)', ' total ', total()
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, ieor(rank, 1), 0, other, 1, MPI_INTEGER, ieor(rank, 1), &
                    0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  if (any(MPI_STATUS_IGNORE /= 0)) error stop 'MPI_STATUS_IGNORE was written to'
  write(name, '(a, i0)') 'output.', rank
  open(6, file=name)
  print '(i0)', other
  call MPI_Finalize(error)
contains
  integer function total()
    if (rank == 1 .and. command_argument_count() > 0) call MPI_Abort(MPI_COMM_WORLD, 3, error)
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  end function
end program
