/* Running a job in pieces, on its own GPU and on any that are idle. */
#ifndef RK_CUDA_PIECES_H
#define RK_CUDA_PIECES_H

#include "daemon/engine/cuda_fleet.h"

/* Takes a job that is laid out for its home GPU, with the channel of the calling thread. Returns
 * false, having done nothing, if it had better run whole. */
bool rk_run_in_pieces(rk_depot *home, rk_channel *own, rk_job *job, const rk_cuda_layout *layout);

#endif
