/* MPI 3 has no large-count forms. On such a base, a test of one runs the int form again. */
#pragma once

#include <mpi.h>

#if MPI_VERSION >= 4
/* What those forms take in the place of an int, and of an MPI_Aint. */
typedef MPI_Count LargeCount;
typedef MPI_Count LargeDisplacement;
/* The unit of a window. */
typedef MPI_Aint LargeUnit;
#else
typedef int LargeCount;
typedef MPI_Aint LargeDisplacement;
typedef int LargeUnit;
#define MPI_Accumulate_c MPI_Accumulate
#define MPI_Bsend_c MPI_Bsend
#define MPI_Bsend_init_c MPI_Bsend_init
#define MPI_Buffer_attach_c MPI_Buffer_attach
#define MPI_Buffer_detach_c MPI_Buffer_detach
#define MPI_File_get_type_extent_c MPI_File_get_type_extent
#define MPI_File_read_at_c MPI_File_read_at
#define MPI_File_write_at_all_c MPI_File_write_at_all
#define MPI_Get_c MPI_Get
#define MPI_Get_accumulate_c MPI_Get_accumulate
#define MPI_Get_count_c MPI_Get_count
#define MPI_Ibsend_c MPI_Ibsend
#define MPI_Imrecv_c MPI_Imrecv
#define MPI_Irecv_c MPI_Irecv
#define MPI_Irsend_c MPI_Irsend
#define MPI_Isend_c MPI_Isend
#define MPI_Issend_c MPI_Issend
#define MPI_Mrecv_c MPI_Mrecv
#define MPI_Pack_c MPI_Pack
#define MPI_Pack_size_c MPI_Pack_size
#define MPI_Put_c MPI_Put
#define MPI_Recv_c MPI_Recv
#define MPI_Recv_init_c MPI_Recv_init
#define MPI_Reduce_local_c MPI_Reduce_local
#define MPI_Rget_c MPI_Rget
#define MPI_Rput_c MPI_Rput
#define MPI_Rsend_c MPI_Rsend
#define MPI_Rsend_init_c MPI_Rsend_init
#define MPI_Send_c MPI_Send
#define MPI_Send_init_c MPI_Send_init
#define MPI_Sendrecv_c MPI_Sendrecv
#define MPI_Sendrecv_replace_c MPI_Sendrecv_replace
#define MPI_Ssend_c MPI_Ssend
#define MPI_Ssend_init_c MPI_Ssend_init
#define MPI_Type_contiguous_c MPI_Type_contiguous
#define MPI_Type_create_darray_c MPI_Type_create_darray
#define MPI_Type_create_hindexed_c MPI_Type_create_hindexed
#define MPI_Type_create_hindexed_block_c MPI_Type_create_hindexed_block
#define MPI_Type_create_hvector_c MPI_Type_create_hvector
#define MPI_Type_create_indexed_block_c MPI_Type_create_indexed_block
#define MPI_Type_create_resized_c MPI_Type_create_resized
#define MPI_Type_create_struct_c MPI_Type_create_struct
#define MPI_Type_create_subarray_c MPI_Type_create_subarray
#define MPI_Type_indexed_c MPI_Type_indexed
#define MPI_Type_vector_c MPI_Type_vector
#define MPI_Unpack_c MPI_Unpack
#define MPI_Win_allocate_c MPI_Win_allocate
#define MPI_Win_create_c MPI_Win_create
#define MPI_Win_shared_query_c MPI_Win_shared_query
#endif
