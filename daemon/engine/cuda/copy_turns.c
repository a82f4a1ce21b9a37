/* Telling when large jobs must take turns at a GPU's copy engines. */
#include "daemon/engine/cuda/copy_turns.h"

bool rk_copy_turns_note(rk_copy_turns *turns, uint64_t client, uint64_t now_ns) {
    if (atomic_exchange(&turns->client, client) != client)
        turns->other_expected_ns = turns->expected_ns;
    turns->expected_ns = now_ns + RK_COPIER_EXPECTED_NS;
    return now_ns < turns->other_expected_ns;
}
