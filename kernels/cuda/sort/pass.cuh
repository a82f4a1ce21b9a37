/* One pass of a radix sort from the lowest byte up, which reads and writes each key once.
 *
 * A block takes each of its tiles through four steps: load it into registers, count its digits,
 * stage it in shared memory in their order, and write it out. The last needs the counts of all
 * earlier tiles, and asking for those takes microseconds while memory is busy. So a staged tile
 * waits until the next one is loaded and counted, and by then the answer has come. */
#ifndef RK_CUDA_SORT_PASS_CUH
#define RK_CUDA_SORT_PASS_CUH

#include "kernels/cuda/device/team.cuh"
#include "kernels/cuda/sort/census.cuh"
#include "kernels/cuda/sort/ledger.cuh"

namespace rk {

/* Where a place of a staged tile lies. Without the gaps, keys that count upwards would all be
 * staged in one bank, since their runs have the same even length. */
__host__ __device__ constexpr rk_u32 spaced(rk_u32 place) {
    return place + place / RK_WARP + place / (RK_WARP * RK_WARP);
}

/* An Element is a key, or a key and its payload. */
template <class Element, bool IS_FLOAT, rk_u32 TILE_BYTES>
class Pass {
    static constexpr rk_u32 THREADS = RK_PASS_THREADS, WARPS = THREADS / RK_WARP;
    static constexpr rk_u32 CAPACITY = TILE_BYTES / sizeof(Element);
    static constexpr rk_u32 ITEMS = CAPACITY / THREADS, STEP = RK_PASS_STEP, NO_TILE = ~0u;
    static constexpr bool IS_PAIR = sizeof(Element) > sizeof(rk_u32);
    /* Entries of the ledger that are loaded at once. More are slower (u32 x 2^28), except for a
     * block's last tile, which has further to look (u32 x 3,000,000). */
    static constexpr rk_u32 PAGE = 2, LAST_PAGE = 8;

  public:
    /* Values that the compiler must not know, so each step reads them from shared memory. Otherwise
     * it would keep every key's digit from one step to the next, and spill. */
    struct Opaque {
        rk_u32 byte, minus_one;
        float zero;
    };

    struct Shared {
        Element staged[spaced(CAPACITY)];
        rk_u32 counts[WARPS][RK_DIGITS]; /* then where each warp's next such key is staged */
        /* These are by digit, in the order of the output. */
        rk_u32 firsts[RK_DIGITS + 1]; /* in the row */
        rk_u32 runs[RK_DIGITS];       /* in the staged tile: the start, and above it the length */
        rk_u32 shifts[RK_DIGITS]; /* by digit as in the keys: from a staged place to a position */
        rk_u32 sums[WARPS], claimed;
        Opaque opaque;
    };
    static_assert(sizeof(Shared) <= TILE_BYTES + RK_PASS_FIXED_BYTES, "planning leaves room");

    /* Bit 8n is set if byte n needs a pass. A byte that never varies needs none, but one pass must
     * write the outputs, and in place it cannot also be the one that reads the input. */
    static RK_DEVICE rk_u32 needed(const rk_passes_job &job) {
        const rk_u32 varying = __vsetne4(job.census->ones & job.census->zeros, 0);
        if (__popc(varying) > job.in_place)
            return varying;
        return varying | 1 | (job.in_place && varying <= 1 ? 1 << 8 : 0);
    }

    RK_DEVICE Pass(const rk_passes_job &job, rk_u32 byte, rk_u32 needed, Shared &shared)
        : job(job), byte(byte), shared(shared), is_last(needed >> 8 * byte == 1) {
        earlier = __popc(needed & ((1 << 8 * byte) - 1));
    }

    /* Finds where each digit starts in the row, and claims the block's first tile. */
    RK_DEVICE void prepare() const {
        if (threadIdx.x == 0) {
            shared.claimed = claim();
            shared.opaque = {byte, ~0u, 0};
            shared.firsts[RK_DIGITS] = job.count;
        }
        const rk_u32 total = has_digit() ? job.census->totals[byte][own_digit()] : 0;
        const rk_u32 first = sum_of_earlier_threads(shared.sums, total);
        if (has_digit())
            shared.firsts[threadIdx.x] = first;
    }

    RK_DEVICE void run() {
        rk_u32 tile = shared.claimed, staged = NO_TILE;
        if (tile >= job.tiles)
            return;
#pragma unroll 1
        for (rk_u32 turns = job.turns; tile < job.tiles;) {
            /* 1. Load and count the tile, and meanwhile ask about the staged one. */
            const bool settles = has_digit() && staged != NO_TILE;
            load(tile);
            const auto page = ledger().template page_before<PAGE>(settles ? staged : 0);
            count();
            __syncthreads(); /* the warps have counted */
            const rk_u32 length = has_digit() ? enter_count(tile) : 0;
            if (settles)
                aim(ledger().settle(staged, staged_length(), page));
            lay_out(length);

            /* 2. Write the staged tile, and stage this one in its place. */
            if (staged != NO_TILE)
                write(tile_keys());
            __syncthreads(); /* the staged tile is read, and the starts are written */
            const rk_u32 next = --turns && threadIdx.x == 0 ? claim() : NO_TILE;
            stage();
            if (threadIdx.x == 0)
                shared.claimed = next;
            __syncthreads(); /* the claim is written, and the tile is staged */
            staged = tile, tile = shared.claimed;
        }

        /* 3. Write the last tile. */
        const rk_u32 reached = has_digit() ? aim(count_before_last(staged)) : 0;
        __syncthreads(); /* the shifts are written */
        write(keys_in(staged));
        if (staged == job.tiles - 1)
            fill_gaps(reached);
    }

  private:
    const rk_passes_job &job;
    const rk_u32 byte;
    Shared &shared;
    const bool is_last;
    rk_u32 earlier;       /* passes that were not skipped */
    Element items[ITEMS]; /* each warp has a contiguous run of the tile, striped across its lanes */

    /* Each of the first RK_DIGITS threads handles one digit, in the order of the output. */
    static RK_DEVICE bool has_digit() {
        return threadIdx.x < RK_DIGITS;
    }

    RK_DEVICE rk_u32 own_digit() const {
        return threadIdx.x ^ byte_of((rk_u32)job.order.flip, byte);
    }

    RK_DEVICE Ledger ledger() const {
        return {job.ledger + threadIdx.x, earlier};
    }

    RK_DEVICE GroupLedger group_ledger() const {
        return {job.ledger + byte * job.grouped_rows * RK_DIGITS + threadIdx.x, job.tiles};
    }

    /* The compiler would merge a warp's atomicAdd(), and so wait for its result at once. */
    RK_DEVICE rk_u32 claim() const {
        return atomicInc(&job.census->claimed[byte], ~0u);
    }

    RK_DEVICE rk_u32 tile_keys() const {
        return job.items * THREADS;
    }

    RK_DEVICE rk_u32 keys_in(rk_u32 tile) const {
        return lesser(tile_keys(), job.count - tile * tile_keys());
    }

    static RK_DEVICE rk_u32 digit_of(Element element, const Opaque &opaque) {
        return byte_of(rising_rank<IS_FLOAT>(element.x, opaque.zero), opaque.byte);
    }

    template <class Use>
    RK_DEVICE void each(Use use) const {
        each_of<ITEMS, STEP>(job.items, use);
    }

    /* A key with the last digit, which pads the last tile. Descending floats have none that serves
     * for every byte. */
    RK_DEVICE rk_u32 spare() const {
        if (!IS_FLOAT)
            return ~(rk_u32)job.order.flip;
        if (!job.order.flip)
            return ~0u;
        return byte == RK_PASSES - 1 ? SIGN<rk_u32> | (rk_u32)job.order.infinity : 0;
    }

    RK_DEVICE void load(rk_u32 tile) {
        const rk_u32 first = (tile * THREADS + warp() * RK_WARP) * job.items + lane();
        const int left = lesser((int)(job.count - first), (int)(job.items * RK_WARP));
        auto each_there = [&](auto use) {
            each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
                if ((int)(i * RK_WARP) < left)
                    use(items[i], i * RK_WARP);
            });
        };
        /* Whatever is not loaded is a spare key, or an index. */
        each_of<ITEMS>(ITEMS, [&](rk_u32 i) {
            items[i].x = spare();
            if constexpr (IS_PAIR)
                items[i].y = first + i * RK_WARP;
        });
        if constexpr (IS_PAIR) {
            if (!earlier) {
                const rk_u32 *const keys = job.keys + first, *const values = job.values + first;
                each_there([&](Element &item, rk_u32 at) { item.x = keys[at]; });
                if (job.values)
                    each_there([&](Element &item, rk_u32 at) { item.y = values[at]; });
                return;
            }
        }
        const auto *from = (const Element *)(earlier ? job.sides[~earlier & 1] : job.keys) + first;
        each_there([&](Element &item, rk_u32 at) { item = from[at]; });
    }

    RK_DEVICE void count() const {
        rk_u32 *const counts = shared.counts[warp()];
        const Opaque opaque = shared.opaque;
        for (rk_u32 i = 0; i < RK_DIGITS / 4; i += RK_WARP)
            ((uint4 *)counts)[i + lane()] = {};
        __syncwarp(); /* the counts are empty */
        each([&](rk_u32 i) { atomicAdd(&counts[digit_of(items[i], opaque)], 1); });
    }

    /* Returns the count of this thread's digit in the tile. */
    RK_DEVICE rk_u32 enter_count(rk_u32 tile) const {
        rk_u32 length = 0;
        each_of<WARPS>(WARPS, [&](rk_u32 warp) { length += shared.counts[warp][own_digit()]; });
        if (threadIdx.x == RK_DIGITS - 1) /* the spares */
            length -= tile_keys() - keys_in(tile);
        if (job.grouped_rows)
            group_ledger().enter(tile, length);
        else
            ledger().enter_own(tile, length);
        return length;
    }

    /* Turns the counts into starts. It contains a barrier. */
    RK_DEVICE void lay_out(rk_u32 length) const {
        rk_u32 start = sum_of_earlier_threads(shared.sums, length);
        if (!has_digit())
            return;
        shared.runs[threadIdx.x] = length << 16 | start;
        each_of<WARPS>(WARPS, [&](rk_u32 warp) {
            rk_u32 &cell = shared.counts[warp][own_digit()];
            const rk_u32 count = cell;
            cell = start;
            start += count;
        });
    }

    RK_DEVICE rk_u32 staged_length() const {
        return shared.runs[threadIdx.x] >> 16;
    }

    RK_DEVICE rk_u32 count_before_last(rk_u32 tile) const {
        if (job.grouped_rows)
            return group_ledger().count_before(tile);
        return ledger().settle(tile, staged_length(),
                               ledger().template page_before<LAST_PAGE>(tile));
    }

    /* Sets where the staged keys with this thread's digit go, after `before` others, and returns
     * their end. If the keys have changed since the census, they may go to another digit's range,
     * but they stay within the row. */
    RK_DEVICE rk_u32 aim(rk_u32 before) const {
        const rk_u32 position = shared.firsts[threadIdx.x] + before, length = staged_length();
        shared.shifts[own_digit()] =
            lesser(position, job.count - length) - (rk_u16)shared.runs[threadIdx.x];
        return position + length;
    }

    /* The lanes before this one that have the same digit. Multiplying negates a vote on a unit that
     * would otherwise be idle. */
    static RK_DEVICE rk_u32 earlier_equals(rk_u32 digit, rk_u32 minus_one) {
        rk_u32 equals = lanes_before(), votes[RK_DIGIT_BITS];
        each_of<RK_DIGIT_BITS>(RK_DIGIT_BITS, [&](rk_u32 bit) {
            asm volatile("{ .reg .pred set; setp.ne.u32 set, %1, 0;"
                         "vote.sync.ballot.b32 %0, set, -1;"
                         "@!set mad.lo.u32 %0, %0, %2, %2; }"
                         : "=r"(votes[bit])
                         : "r"(digit & 1 << bit), "r"(minus_one));
        });
        each_of<RK_DIGIT_BITS / 2>(RK_DIGIT_BITS / 2, [&](rk_u32 pair) {
            asm("lop3.b32 %0, %0, %1, %2, 0x80;"
                : "+r"(equals)
                : "r"(votes[2 * pair]), "r"(votes[2 * pair + 1]));
        });
        return __popc(equals);
    }

    /* The hardware merges a warp's increments of one word, so no lane need lead its equals. */
    RK_DEVICE void stage() const {
        rk_u32 *const starts = shared.counts[warp()];
        const Opaque opaque = shared.opaque;
        each([&](rk_u32 i) {
            const rk_u32 digit = digit_of(items[i], opaque), start = starts[digit];
            __syncwarp(); /* every lane has read its start before that moves */
            atomicAdd(&starts[digit], 1);
            __syncwarp(); /* it has moved before the next item reads it */
            shared.staged[spaced(start + earlier_equals(digit, opaque.minus_one))] = items[i];
        });
    }

    /* Calls use(put), where put(position, element) stores an element in this pass's output. */
    template <class Use>
    RK_DEVICE void with_output(Use use) const {
        if constexpr (IS_PAIR)
            if (is_last)
                return use([&](rk_u32 at, Element element) {
                    if (job.out_keys)
                        job.out_keys[at] = element.x;
                    if (job.out_payload_bytes == sizeof(rk_u32))
                        ((rk_u32 *)job.out_payloads)[at] = element.y;
                    else
                        ((rk_u64 *)job.out_payloads)[at] = element.y;
                });
        Element *const to = (Element *)(is_last ? job.out_keys : job.sides[earlier & 1]);
        use([&](rk_u32 at, Element element) { to[at] = element; });
    }

    /* Neighbouring threads take neighbouring places, whatever the lengths of the runs. */
    RK_DEVICE void write(rk_u32 count) const {
        const Opaque opaque = shared.opaque;
        auto position_of = [&](rk_u32 place, Element element) {
            return shared.shifts[digit_of(element, opaque)] + place;
        };
        with_output([&](auto put) {
            rk_u32 place = threadIdx.x;
#pragma unroll 1
            for (; place + (STEP - 1) * THREADS < count; place += STEP * THREADS) {
                const Element *const from = shared.staged + spaced(place);
                Element batch[STEP];
                rk_u32 positions[STEP];
                each_of<STEP>(STEP, [&](rk_u32 i) {
                    batch[i] = from[spaced(i * THREADS)];
                    positions[i] = position_of(place + i * THREADS, batch[i]);
                });
                each_of<STEP>(STEP, [&](rk_u32 i) { put(positions[i], batch[i]); });
            }
#pragma unroll 1
            for (; place < count; place += THREADS) {
                const Element element = shared.staged[spaced(place)];
                put(position_of(place, element), element);
            }
        });
    }

    /* If the keys have changed since the census, some digits stop short of their ends. Left
     * unwritten, those gaps would expose stale scratch. */
    RK_DEVICE void fill_gaps(rk_u32 reached) const {
        if (!__syncthreads_or(has_digit() && reached != shared.firsts[threadIdx.x + 1]))
            return;
        if (has_digit())
            shared.runs[threadIdx.x] = reached;
        __syncthreads(); /* the gaps' starts are written */
        with_output([&](auto put) {
#pragma unroll 1
            for (rk_u32 digit = 0; digit < RK_DIGITS; digit++)
#pragma unroll 1
                for (rk_u32 at = shared.runs[digit] + threadIdx.x; at < shared.firsts[digit + 1];
                     at += THREADS)
                    put(at, Element{});
        });
    }
};

template <rk_u32 TILE_BYTES>
constexpr rk_u32 RESIDENT_PASS_BLOCKS = TILE_BYTES == RK_PASS_TILE_BYTES ? 2 : 1;

template <class Element, bool IS_FLOAT, rk_u32 TILE_BYTES>
__global__ void __launch_bounds__(RK_PASS_THREADS, RESIDENT_PASS_BLOCKS<TILE_BYTES>)
    sort_pass(const __grid_constant__ rk_passes_job job, rk_u32 byte) {
    using Pass = Pass<Element, IS_FLOAT, TILE_BYTES>;
    extern __shared__ uint4 pass_room[];
    /* Only the first pass can start before the census ends. Nothing loads the census until then, so
     * no cache has an old copy, and the other passes can prepare while they wait. */
    if (byte == 0)
        await_earlier_kernels();
    let_next_kernel_start();
    const rk_u32 needed = Pass::needed(job);
    const bool is_needed = needed >> 8 * byte & 1;
    Pass pass(job, byte, needed, in_register(*(typename Pass::Shared *)pass_room));
    if (is_needed)
        pass.prepare();
    await_earlier_kernels();
    if (is_needed)
        pass.run();
}

} // namespace rk
#endif
