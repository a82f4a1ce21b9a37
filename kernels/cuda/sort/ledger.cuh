/* How a tile of a pass learns the count of one digit in all the tiles before it. They tell each
 * other through a ledger in global memory, which has a column for each digit. Tiles are claimed in
 * order, so one waits only for blocks that are running. */
#ifndef RK_CUDA_SORT_LEDGER_CUH
#define RK_CUDA_SORT_LEDGER_CUH

#include "kernels/cuda/device/rows.cuh"
#include "kernels/cuda/sort/passes.h"

namespace rk {

RK_DEVICE void write_entry(rk_u32 *cell, rk_u32 entry) {
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(cell), "r"(entry) : "memory");
}

RK_DEVICE rk_u32 read_entry(const rk_u32 *cell, bool exists, rk_u32 otherwise) {
    if (exists)
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];"
                     : "+r"(otherwise)
                     : "l"(cell)
                     : "memory");
    return otherwise;
}

/* A decoupled look-back. A tile first enters its own count, and later the count through itself. To
 * find that, it adds up the entries before its own until it meets one of the second kind. */
class Ledger {
  public:
    /* Some entries, the latest first. */
    template <rk_u32 COUNT>
    struct Page {
        rk_u32 entries[COUNT];
    };

    /* The kinds of entry are numbered on from pass to pass, so a finished ledger is empty to the
     * next. The first pass finds zeros. */
    RK_DEVICE Ledger(rk_u32 *column, rk_u32 earlier_passes)
        : column(column), empty(2 * earlier_passes % KINDS) {}

    RK_DEVICE void enter_own(rk_u32 tile, rk_u32 count) const {
        write_entry(column + tile * RK_DIGITS, count * KINDS + empty + 1);
    }

    /* Starts to load the entries before `tile`. */
    template <rk_u32 COUNT>
    RK_DEVICE Page<COUNT> page_before(rk_u32 tile) const {
        Page<COUNT> page;
        const rk_u32 *own = column + tile * RK_DIGITS;
        forget(own);
        each_of<COUNT>(COUNT, [&](rk_u32 i) {
            page.entries[i] = read_entry(own - (i + 1) * RK_DIGITS, i < tile, through());
        });
        return page;
    }

    /* Returns the count before `tile`, and enters the count through it. `page` is the first. */
    template <rk_u32 COUNT>
    RK_DEVICE rk_u32 settle(rk_u32 tile, rk_u32 own, Page<COUNT> page) const {
        rk_u32 before = 0;
#pragma unroll 1
        for (rk_u32 left = tile;; page = page_before<COUNT>(left)) {
            bool reads = true;
#pragma unroll
            for (const rk_u32 entry : page.entries) {
                reads &= entry % KINDS != empty;
                before += reads ? entry / KINDS : 0;
                left = !reads ? left : entry % KINDS == through() ? 0 : left - 1;
                reads &= left != 0;
            }
            if (!left)
                break;
        }
        write_entry(column + tile * RK_DIGITS, (before + own) * KINDS + through());
        return before;
    }

  private:
    static constexpr rk_u32 KINDS = 4; /* an entry is its count times this, plus its kind */

    rk_u32 *const column;
    const rk_u32 empty;

    RK_DEVICE rk_u32 through() const {
        return empty ^ 2;
    }
};

/* If all tiles start at once, a look-back has far to go. So here each tile also adds its count to
 * that of its group. It then reads the earlier groups, and the earlier tiles of its own, at once.
 */
class GroupLedger {
  public:
    /* The groups' rows follow the tiles'. All are 0 at first. */
    RK_DEVICE GroupLedger(rk_u32 *column, rk_u32 tiles) : column(column), tiles(tiles) {}

    RK_DEVICE void enter(rk_u32 tile, rk_u32 count) const {
        write_entry(column + tile * RK_DIGITS, count * UNIT + GROUP);
        atomicAdd(column + (tiles + tile / GROUP) * RK_DIGITS, count * UNIT + 1);
    }

    RK_DEVICE rk_u32 count_before(rk_u32 tile) const {
        const rk_u32 *groups = column + tiles * RK_DIGITS;
        const rk_u32 *members = column + tile / GROUP * GROUP * RK_DIGITS;
        forget(groups), forget(members);
        for (;;) {
            rk_u32 entries[2 * GROUP], sum = 0, are_whole = GROUP;
            each_of<GROUP>(GROUP, [&](rk_u32 i) {
                entries[i] = read_entry(groups + i * RK_DIGITS, i < tile / GROUP, GROUP);
                entries[GROUP + i] = read_entry(members + i * RK_DIGITS, i < tile % GROUP, GROUP);
            });
#pragma unroll
            for (const rk_u32 entry : entries)
                sum += entry, are_whole &= entry;
            if (are_whole)
                return (sum - 2 * GROUP * GROUP) / UNIT;
        }
    }

  private:
    /* An entry is its count times UNIT, plus a number that reaches GROUP when it is whole. */
    static constexpr rk_u32 GROUP = RK_PASS_GROUP, UNIT = 2 * GROUP;

    rk_u32 *const column;
    const rk_u32 tiles;
};

} // namespace rk
#endif
