/* Splitting long rows by their top digits, level by level, into buckets that a block can finish.
 *
 * A level has a list of tiles, each within one part, and three steps: count the tiles' digits, scan
 * the counts, and scatter. The counts are not reset between parts, so the scan is one plain prefix
 * sum however many parts there are, and a tile gets its own counts by subtraction. The scatter
 * lists the next level's parts and the buckets, so the host queues the same work for any keys. Keys
 * go to the outputs as soon as their digit is known to hold only one rank. */
#ifndef RK_CUDA_SORT_SPLIT_CUH
#define RK_CUDA_SORT_SPLIT_CUH

#include "kernels/cuda/sort/lists.cuh"
#include "kernels/cuda/sort/runs.cuh"
#include "kernels/cuda/sort/tile.cuh"

namespace rk {

/* One level of splitting. Its three steps run in order, with a barrier of the whole grid
 * between. */
template <class Key>
class Level {
    using Rank = WideRank<Key>;
    static constexpr rk_u32 THREADS = RK_SPLIT_THREADS, WARPS = THREADS / RK_WARP;
    static constexpr rk_u32 CAPACITY = RK_SPLIT_TILE_BYTES / sizeof(Rank);
    static constexpr rk_u32 NO_DIGIT = 2 * RK_DIGITS;
    static_assert(sizeof(Digits<Rank>) <= RK_DIGITS_BYTES);
    using Tile = SortTile<Key, THREADS, CAPACITY>;
    static constexpr rk_u32 NARROWEST_SCAN = 4, WIDEST_SCAN = 16; /* in digits */

  public:
    using Sums = rk_u64[WARPS][WIDEST_SCAN];
    using Table = rk_u16[RK_TABLE_CELLS + 1];

    struct Shared {
        union {
            rk_u64 starts[RK_DIGITS + 1]; /* where each digit's keys start in the part's output */
            Rank staged[CAPACITY];
        };
        union {
            Sums scanning;
            rk_u32 cursors[RK_DIGITS];
            alignas(16) rk_u16 counts[WARPS][RK_DIGITS];
            rk_u8 staged_digits[CAPACITY];
        };
        Runs<THREADS> runs;
        rk_u64 sums[WARPS];
        rk_part part;
        Digits<Rank> digits;
        Table table;
        rk_u32 tile_index;
    };

    const rk_sort_job &job;
    const rk_u32 level;
    const rk_u32 tiles = count_tiles();

    RK_DEVICE Level(const rk_sort_job &job, rk_u32 level) : job(job), level(level) {}

    /* Step 1: chooses each part's digits, and counts them in each tile. */
    RK_DEVICE void count(rk_u32 (&counts)[RK_DIGITS], Digits<Rank> &digits, Table &table) const {
        if (parts_are_rows() && blockIdx.x == 0 && threadIdx.x == 0)
            *job.lengths = {};
        load_table(table);
        for (rk_u32 chunk = blockIdx.x; chunk < chunks(); chunk += gridDim.x) {
            rk_u32 tile_index = chunk << chunk_shift,
                   end = lesser(tiles, (chunk + 1) << chunk_shift);
            rk_u32 so_far = 0;
            rk_part next = part_of(tile_index);
            if (has_digit())
                counts[threadIdx.x] = 0;
            for (const rk_u32 begin = tile_index; tile_index < end; tile_index++) {
                const rk_part part = next;
                Tile tile = tile_of(part, tile_index);
                if (tile_index + 1 < end)
                    next = part_of(tile_index + 1);
                tile.load();
                if (warp() == WARPS - 1 && (tile_index == begin || tile_index == part.first_tile))
                    share_digits(part, tile_index, digits);
                tile.make_ranks();
                if (tile_index + 1 < end)
                    prefetch_keys(next, tile_index + 1);
                __syncthreads(); /* the counts so far are read, and the digits are written */
                find_digits(tile, digits, table);
                tile.each([&](rk_u32 i) { atomicAdd(&counts[tile.places[i]], 1); });
                if (tile.has_run() && !tile.has_whole_run())
                    atomicSub(&counts[RK_DIGITS - 1], tile.own_spares());
                __syncthreads();
                if (has_digit())
                    job.tile_counts[cell(tile_index)] = so_far = counts[threadIdx.x];
            }
            if (has_digit())
                job.chunk_counts[cell(chunk)] = so_far;
        }
    }

    /* Step 2: an exclusive prefix sum of each digit's counts over the chunks. A block takes a few
     * neighbouring digits, and each thread sums a run of chunks for one of them. */
    RK_DEVICE void scan(Sums &sums) const {
        const rk_u32 width = gridDim.x < RK_DIGITS / NARROWEST_SCAN ? WIDEST_SCAN : NARROWEST_SCAN;
        const rk_u32 column = threadIdx.x & (width - 1), run = chunks() * width / THREADS + 1;
        const rk_u32 begin = (threadIdx.x >> (__ffs(width) - 1)) * run;
        const rk_u32 end = lesser(begin + run, chunks());
        for (rk_u32 digit = blockIdx.x * width; digit < RK_DIGITS; digit += gridDim.x * width) {
            rk_u64 *counts = job.chunk_counts + digit + column, mine = 0;
#pragma unroll 8
            for (rk_u32 chunk = begin; chunk < end; chunk++)
                mine += counts[chunk * RK_DIGITS];
            rk_u64 before = warp_running_sum(mine, width);
            if (lane() + width >= RK_WARP)
                sums[warp()][column] = before;
            __syncthreads();
            before -= mine;
            for (rk_u32 earlier = 0; earlier < warp(); earlier++)
                before += sums[earlier][column];
#pragma unroll 8
            for (rk_u32 chunk = begin; chunk < end; chunk++) {
                rk_u64 count = counts[chunk * RK_DIGITS];
                counts[chunk * RK_DIGITS] = before;
                before += count;
            }
            __syncthreads(); /* the sums are read */
        }
    }

    /* Step 3: moves each tile's elements to their digits' ranges. Neighbouring tiles write to the
     * same sectors, so they should be written at about the same time. That is why a block claims
     * its next tile only when it is ready for it. */
    RK_DEVICE void scatter(Shared &shared) const {
        bool moved = level + 1 < sizeof(Key) || !may_fill();
        load_table(shared.table);
        for (rk_u32 taken = 0; taken < tiles; taken += gridDim.x) {
            if (threadIdx.x == 0) {
                shared.tile_index =
                    tiles > gridDim.x ? atomicAdd(&job.lengths->taken[level], 1) : blockIdx.x;
                if (shared.tile_index < tiles)
                    shared.part = part_of(shared.tile_index);
            }
            __syncthreads(); /* the claim is visible, and the previous tile is written out */
            if (shared.tile_index >= tiles)
                return;
            moved = scatter_tile(shared, moved);
        }
    }

  private:
    const rk_u32 chunk_shift = bit_width((greater(tiles, 1u) - 1) / RK_SPLIT_MOST_CHUNKS);

    /* Each of the first RK_DIGITS threads handles one digit. */
    static RK_DEVICE bool has_digit() {
        return threadIdx.x < RK_DIGITS;
    }

    static RK_DEVICE rk_u64 cell(rk_u32 row) {
        return (rk_u64)row * RK_DIGITS + threadIdx.x;
    }

    /* At the first level, rows of equal length are the parts, and there is no list of them. */
    RK_DEVICE bool parts_are_rows() const {
        return level == 0 && !job.rows.offsets;
    }

    RK_DEVICE rk_u32 tiles_for(rk_u64 keys) const {
        return (rk_u32)((keys + job.tile_keys - 1) >> (__ffs(job.tile_keys) - 1));
    }

    RK_DEVICE rk_u32 count_tiles() const {
        if (parts_are_rows())
            return (rk_u32)job.rows.count * tiles_for(job.rows.length);
        rk_u64 length = job.lengths->tiles[level];
        return length <= job.most_tiles ? (rk_u32)length : 0;
    }

    RK_DEVICE rk_u32 chunks() const {
        return tiles ? ((tiles - 1) >> chunk_shift) + 1 : 0;
    }

    RK_DEVICE rk_part part_of(rk_u32 tile_index) const {
        if (!parts_are_rows())
            return job.parts[level % 2 * (rk_u64)job.most_tiles + tile_index];
        rk_u32 row_tiles = tiles_for(job.rows.length), row = tile_index / row_tiles;
        rk_u64 first = row * job.rows.stride;
        return {first, job.rows.length, first, 0, (Key)~0ULL, row * row_tiles, RK_INPUT_SIDE};
    }

    RK_DEVICE Digits<Rank> &digits_of(rk_u32 first_tile) const {
        return ((Digits<Rank> *)job.digits)[first_tile];
    }

    RK_DEVICE bool follows_table() const {
        return level == 0 && job.table;
    }

    RK_DEVICE void load_table(Table &table) const {
        for (rk_u32 i = threadIdx.x; follows_table() && i <= RK_TABLE_CELLS; i += THREADS)
            table[i] = job.table[i];
    }

    /* One warp calls this. */
    RK_DEVICE void share_digits(const rk_part &part, rk_u32 tile_index,
                                Digits<Rank> &shared) const {
        const Digits<Rank> digits = follows_table() ? digits_of(0) : choose_digits(part);
        if (!lane())
            shared = digits;
        if (!lane() && tile_index == part.first_tile && !follows_table())
            digits_of(tile_index) = digits;
    }

    /* Every block makes the same choice, unless the keys are changing. A guess may gain nothing, so
     * there is one only if plain digits could still finish in the levels after it. */
    RK_DEVICE Digits<Rank> choose_digits(const rk_part &part) const {
        const Rank least = part.least, greatest = part.greatest;
        const rk_u32 bits = bit_width((Rank)(greatest - least));
        if (sizeof(Key) < 4 || bits <= RK_DIGIT_BITS ||
            bits > (job.levels - 1 - level) * RK_DIGIT_BITS)
            return Digits<Rank>::plain(least, greatest);
        const Key *keys = (const Key *)job.planes[0][part.side].base + part.first;
        const Key key = keys[Guess<Rank>::place(part.count, lane(), RK_WARP)];
        const Guess<Rank> guess(rank_of(job.order, key), least, greatest, job.order.infinity,
                                false);
        Digits<Rank> digits = guess.digits(guess.free_digits());
        if (guess.has_pivot)
            digits.set_pivot(guess.pivot);
        return digits;
    }

    /* Puts each key's digit in `places`. The spares have the last. */
    static RK_DEVICE void find_digits(Tile &tile, Digits<Rank> digits, const Table &table) {
        digits.find([&](auto use) { tile.each(use); }, tile.ranks, tile.places, table);
        tile.set_spares(tile.places, (rk_u32)RK_DIGITS - 1);
    }

    RK_DEVICE Tile tile_of(const rk_part &part, rk_u32 tile_index) const {
        rk_u64 before = (rk_u64)(tile_index - part.first_tile) * job.tile_keys;
        return {job, part.side, part.first + before,
                (rk_u32)lesser<rk_u64>(part.count - before, job.tile_keys)};
    }

    RK_DEVICE void prefetch_keys(const rk_part &part, rk_u32 tile_index) const {
        Tile tile = tile_of(part, tile_index);
        prefetch_plane(job.planes[0][part.side], tile.first, tile.count);
    }

    /* The count of this thread's digit in all the tiles before `tile_index`. */
    RK_DEVICE rk_u64 count_before(rk_u32 tile_index) const {
        if (!tile_index)
            return 0;
        return job.chunk_counts[cell((tile_index - 1) >> chunk_shift)] +
               job.tile_counts[cell(tile_index - 1)];
    }

    /* Whether the job has only keys, so that they might be written from their counts alone. */
    RK_DEVICE bool may_fill() const {
        return job.plane_count == KEY_PLANES<Key> && job.planes[0][RK_OUTPUT_SIDE].base;
    }

    /* Returns whether the tile's keys had to be read. If that is `likely`, their loads start before
     * it is known. */
    RK_DEVICE bool scatter_tile(Shared &shared, bool likely) const {
        const rk_part &part = shared.part;
        const rk_u32 tile_index = shared.tile_index;
        Tile tile = tile_of(part, tile_index);
        if (likely)
            tile.load();
        if (threadIdx.x == RK_DIGITS)
            shared.digits = digits_of(part.first_tile);

        /* 1. Count this thread's digit before the tile, in the tile and in the whole part. One
         * prefix sum over two packed counts then gives its start in the part and in the tile. */
        rk_u64 before = 0, in_part = 0;
        rk_u32 in_tile = 0;
        if (has_digit()) {
            rk_u64 outside = count_before(part.first_tile);
            before = count_before(tile_index) - outside;
            in_tile = (rk_u32)(count_before(tile_index + 1) - outside - before);
            in_part = count_before(part.first_tile + tiles_for(part.count)) - outside;
        }
        rk_u64 starts = sum_of_earlier_threads(shared.sums, in_part << 16 | in_tile);
        rk_u32 start = (rk_u16)starts;
        rk_u64 first = part.first + (starts >> 16);
        if (has_digit()) {
            shared.starts[threadIdx.x] = first;
            shared.starts[RK_DIGITS] = part.first + part.count;
            shared.cursors[threadIdx.x] = start;
        }

        /* 2. Choose where the part goes, and list its digits for the next level. A sort in place
         * must not write its outputs while it still reads its input. Any other part with only one
         * digit stays where it is. A finished part of bare keys is written from its counts. */
        const rk_u32 pivot_digit = shared.digits.pivot_digit ? shared.digits.pivot_digit : NO_DIGIT;
        const bool is_narrow = part.greatest - part.least < RK_DIGITS || level + 1 == job.levels;
        const bool is_finished =
            is_narrow || __syncthreads_or(threadIdx.x == pivot_digit && in_part == part.count);
        const bool must_move = job.in_place && part.side == RK_INPUT_SIDE;
        if (is_finished && may_fill()) {
            const Key base = is_narrow ? part.least : shared.digits.pivot - pivot_digit;
            if (!__syncthreads_or(in_part && is_shared(job.order, (Key)(base + threadIdx.x)))) {
                fill(shared.starts, tile, base);
                return false;
            }
        }
        rk_u32 to = RK_OUTPUT_SIDE, done_digit = NO_DIGIT;
        if (!is_finished || must_move) {
            const bool stays = __syncthreads_or(in_part == part.count) && !must_move;
            to = stays ? part.side : part.side == RK_PING ? RK_PONG : RK_PING;
            done_digit = must_move || stays ? NO_DIGIT : pivot_digit;
            if (tile_index == part.first_tile) {
                if (has_digit())
                    list_digits<Key>(job, level + 1, part, to, shared.starts, done_digit,
                                     shared.digits, shared.table);
                tile.drop(); /* so that listing had its registers */
                likely = false;
            }
            if (stays) {
                __syncthreads(); /* the part is read */
                return false;
            }
        }

        /* 3. Move the tile. */
        if (has_digit())
            shared.runs.set(threadIdx.x, start, first + before, in_tile, threadIdx.x == done_digit);
        if (!likely)
            tile.load();
        move_tile(shared, tile, to, done_digit, start, in_tile);
        return true;
    }

    /* Writes the keys whose ranks are `base` plus their digits, from the counts alone. The block
     * writes what lies within its tile, and each warp a stretch of that. */
    RK_DEVICE void fill(const rk_u64 *starts, const Tile &tile, Key base) const {
        Key *keys = (Key *)job.planes[0][RK_OUTPUT_SIDE].base;
        rk_u64 at = tile.first + tile.position(0);
        const rk_u64 end = tile.first + lesser(tile.count, (warp() + 1) * Tile::RUN);
        while (at < end) {
            rk_u32 digit = 0;
#pragma unroll
            for (rk_u32 step = RK_DIGITS / 2; step; step /= 2)
                digit += starts[digit + step] <= at ? step : 0;
            const Key key = key_of(job.order, (Key)(base + digit));
            for (const rk_u64 stop = lesser(starts[digit + 1], end); at < stop; at += RK_WARP)
                keys[at] = key;
        }
    }

    /* The keys with `done_digit` go to the outputs. */
    RK_DEVICE void move_tile(Shared &shared, Tile &tile, rk_u32 to, rk_u32 done_digit, rk_u32 start,
                             rk_u32 in_tile) const {
        const rk_u64 row_first = shared.part.row_first;
        auto each_side = [&](auto write) {
            write(to, [&](auto use) {
                shared.runs.each(shared.staged_digits, tile.count, done_digit, use);
            });
            if (done_digit != NO_DIGIT)
                write(RK_OUTPUT_SIDE, [&](auto use) { shared.runs.each_apart(use); });
        };
        prefetch_plane(job.planes[KEY_PLANES<Key>][tile.side], tile.first, tile.count);
        bool lossy = tile.make_ranks();
        find_digits(tile, shared.digits, shared.table);
        lossy = job.order.infinity && __syncthreads_or(lossy);
        /* Staging by atomics is faster, but it is not stable, and it is slow if one digit is
         * common. */
        bool is_skewed = __syncthreads_or(in_tile * 3 > tile.count);
        rk_u32 end = lossy || job.plane_count > KEY_PLANES<Key> || is_skewed
                         ? stage_in_order(shared, tile, start)
                         : stage_in_any_order(shared, tile);
        if (__syncthreads_or(has_digit() && end != start + in_tile)) {
            for (rk_u32 i = 0; i < in_tile; i++)
                shared.staged_digits[start + i] = (rk_u8)threadIdx.x;
            __syncthreads();
            return each_side([&](rk_u32 side, auto walk) { write_zeros(side, walk); });
        }
        tile.each([&](rk_u32 i) {
            const rk_u32 digit = tile.places[i];
            shared.staged_digits[tile.places[i] >>= RK_DIGIT_BITS] = (rk_u8)digit;
        });
        __syncthreads();
        if (!lossy)
            each_side([&](rk_u32 side, auto walk) { tile.write_keys(shared.staged, side, walk); });
        tile.move_planes((rk_u32 *)shared.staged, row_first, lossy, to, each_side);
    }

    /* These two put each key's place above its digit in `places`, and return where the staged keys
     * with this thread's digit end. */
    RK_DEVICE rk_u32 stage_in_any_order(Shared &shared, Tile &tile) const {
        auto cursor = [&](rk_u32 i) { return &shared.cursors[tile.places[i]]; };
        if (tile.has_whole_run())
            tile.each(
                [&](rk_u32 i) { tile.places[i] += atomicAdd(cursor(i), 1) << RK_DIGIT_BITS; });
        else
            tile.each([&](rk_u32 i) {
                tile.places[i] +=
                    add_if(tile.position(i) < tile.count, cursor(i), 1, tile.position(i))
                    << RK_DIGIT_BITS;
            });
        stage(shared, tile);
        __syncthreads();
        return shared.cursors[threadIdx.x % RK_DIGITS];
    }

    RK_DEVICE rk_u32 stage_in_order(Shared &shared, Tile &tile, rk_u32 start) const {
        rk_u16 *counts = shared.counts[warp()];
        ((uint4 *)counts)[lane()] = {};
        __syncwarp();
        tile.each([&](rk_u32 i) {
            tile.places[i] += count_in_order(counts, tile.places[i]) << RK_DIGIT_BITS;
        });
        __syncthreads();
        rk_u32 end = has_digit() ? place_warps(shared.counts, start) : 0;
        __syncthreads();
        tile.each(
            [&](rk_u32 i) { tile.places[i] += counts[(rk_u8)tile.places[i]] << RK_DIGIT_BITS; });
        stage(shared, tile);
        return threadIdx.x == RK_DIGITS - 1 ? end - tile.spares() : end;
    }

    static RK_DEVICE void stage(Shared &shared, Tile &tile) {
        tile.each([&](rk_u32 i) {
            shared.staged[(tile.places[i] >> RK_DIGIT_BITS) % CAPACITY] = tile.ranks[i];
        });
    }

    /* Fills the output ranges of a tile whose keys have changed since they were counted. Left
     * unwritten, those ranges would expose stale scratch. */
    template <class Walk>
    RK_DEVICE void write_zeros(rk_u32 to, Walk walk) const {
#pragma unroll 1
        for (rk_u32 plane = 0; plane < job.plane_count; plane++)
            if (job.planes[plane][to].base)
                walk([&](rk_u32, rk_u64 at) { store_word(job.planes[plane][to], at, 0); });
    }
};

#define RK_SPLIT_KERNEL \
    __global__ __launch_bounds__(RK_SPLIT_THREADS, RK_SPLIT_RESIDENT_BLOCKS) void

template <class Key>
RK_SPLIT_KERNEL sort_count(const __grid_constant__ rk_sort_job job, rk_u32 level) {
    __shared__ rk_u32 counts[RK_DIGITS];
    __shared__ Digits<WideRank<Key>> digits;
    __shared__ typename Level<Key>::Table table;
    wait_for_earlier_kernels();
    Level<Key>(job, level).count(counts, digits, table);
}

static RK_SPLIT_KERNEL sort_scan(const __grid_constant__ rk_sort_job job, rk_u32 level) {
    __shared__ Level<rk_u32>::Sums sums;
    wait_for_earlier_kernels();
    Level<rk_u32>(job, level).scan(sums);
}

template <class Key>
RK_SPLIT_KERNEL sort_scatter(const __grid_constant__ rk_sort_job job, rk_u32 level) {
    __shared__ typename Level<Key>::Shared shared;
    wait_for_earlier_kernels();
    Level<Key>(job, level).scatter(shared);
}

/* The levels from `first` on in one launch, whose blocks all run at once and so can meet at a
 * barrier. With one block on each multiprocessor, the state of all three steps fits in registers.
 */
template <class Key, class Meet>
__global__ __launch_bounds__(RK_SPLIT_THREADS,
                             1) void sort_levels(const __grid_constant__ rk_sort_job job,
                                                 rk_u32 first, Meet meet) {
    __shared__ typename Level<Key>::Shared shared;
    wait_for_earlier_kernels();
    for (rk_u32 level_index = first; level_index < job.levels; level_index++) {
        if (level_index > first)
            meet();
        Level<Key> level(job, level_index);
        if (!level.tiles)
            return;
        level.count(shared.cursors, shared.digits, shared.table);
        meet();
        level.scan(shared.scanning);
        meet();
        level.scatter(shared);
    }
}

} // namespace rk
#endif
