/* The rk_key_steps for keys of KEY_BITS bits in items of ITEM_BITS bits: a template that steps.c
 * includes. Its loops are written for the compiler to vectorise. */

#define RANK PASTE(rk_rank, KEY_BITS)
#define SIGN ((KEY)((KEY)1 << (KEY_BITS - 1)))
#define WORST ((KEY) ~(KEY)0)

/* Calls `function(order, ...)` in branches where the compiler knows whether the keys are floats,
 * and if so in which direction they go. */
#define BY_KIND(function, ...)                                                           \
    (KEY_BITS == 8 || !format->order.infinity                                            \
         ? FOR_KEY(function)((rk_key_order){0, format->order.flip}, __VA_ARGS__)         \
     : format->order.flip                                                                \
         ? FOR_KEY(function)((rk_key_order){format->order.infinity, WORST}, __VA_ARGS__) \
         : FOR_KEY(function)((rk_key_order){format->order.infinity, 0}, __VA_ARGS__))

/* A float's score costs half as much as its rank, and orders keys as ranks do, except that it tells
 * the zeros apart, and the NaNs. So the key with the least score has the least rank. It is the
 * float's place in the total order, rotated until -inf is first and the negative NaNs are last. */
SPECIALISED KEY FOR_KEY(score)(rk_key_order order, KEY key) {
    if (order.infinity) {
        KEY negative = (KEY) - (key >> (KEY_BITS - 1));
        key = (KEY)((key ^ (negative | SIGN)) - (KEY) ~(order.infinity | SIGN));
    }
    return key ^ (KEY)order.flip;
}

SPECIALISED KEY FOR_KEY(rank_of_score)(rk_key_order order, KEY score) {
    if (!order.infinity)
        return score;
    KEY place = (KEY)((score ^ order.flip) + ~(order.infinity | SIGN));
    return RANK(order, place & SIGN ? place ^ SIGN : (KEY)~place);
}

static bool FOR_KEY(needs_positions)(const rk_item_format *format, const void *memory, size_t first,
                                     size_t count) {
    const KEY *keys = (const KEY *)memory + first, infinity = (KEY)format->order.infinity;
    KEY found = 0;
    for (size_t i = 0; i < count; i++)
        found |= (KEY)((keys[i] == SIGN) | ((KEY)(keys[i] & (SIGN - 1)) > infinity));
    return found;
}

SPECIALISED void FOR_KEY(pack_as)(rk_key_order order, const rk_item_format *format,
                                  const KEY *restrict keys, size_t first, size_t count,
                                  ITEM *restrict items) {
    const unsigned shift = format->position_bits;
    const ITEM mask = (ITEM)format->position_mask, flip = (ITEM)format->position_flip;
    ITEM index = (ITEM)first;
    for (size_t i = 0; i < count; i++, index++)
        items[i] = (ITEM)RANK(order, keys[first + i]) << shift | ((index ^ flip) & mask);
}

static void FOR_KEY(pack)(const rk_item_format *format, const void *keys, size_t first,
                          size_t count, void *items) {
    BY_KIND(pack_as, format, keys, first, count, items);
}

/* Filters up to FLAG_COUNT keys. */
SPECIALISED ITEM *FOR_KEY(filter_few)(rk_key_order order, const rk_item_format *format,
                                      const KEY *keys, size_t first, size_t count, KEY limit,
                                      ITEM *items) {
    KEY ranks[FLAG_COUNT];
    rk_u8 flags[FLAG_COUNT] = {0};
    for (size_t i = 0; i < count; i++) {
        ranks[i] = RANK(order, keys[first + i]);
        flags[i] = ranks[i] <= limit ? 0xff : 0;
    }
    for (uint64_t passed = flags_to_bits(flags); passed; passed &= passed - 1) {
        size_t i = (size_t)__builtin_ctzll(passed);
        *items++ =
            (ITEM)ranks[i] << format->position_bits | (ITEM)((first + i) ^ format->position_flip);
    }
    return items;
}

SPECIALISED size_t FOR_KEY(filter_as)(rk_key_order order, const rk_item_format *format,
                                      const KEY *keys, size_t first, size_t count, KEY limit,
                                      ITEM *items) {
    ITEM *end = items;
    for (; count >= FLAG_COUNT; first += FLAG_COUNT, count -= FLAG_COUNT)
        end = FOR_KEY(filter_few)(order, format, keys, first, FLAG_COUNT, limit, end);
    if (count)
        end = FOR_KEY(filter_few)(order, format, keys, first, count, limit, end);
    return (size_t)(end - items);
}

static size_t FOR_KEY(filter)(const rk_item_format *format, const void *keys, size_t first,
                              size_t count, uint64_t limit, void *items) {
    return BY_KIND(filter_as, format, keys, first, count, (KEY)limit, items);
}

SPECIALISED void FOR_KEY(best_of_blocks_as)(rk_key_order order, const rk_item_format *format,
                                            const KEY *keys, size_t first, size_t count,
                                            size_t block, ITEM *items) {
    for (size_t end = first + count; first < end; first += block) {
        size_t length = rk_min(block, end - first);
        KEY best = WORST;
#pragma GCC unroll 4
        for (size_t i = 0; i < length; i++) {
            KEY score = FOR_KEY(score)(order, keys[first + i]);
            best = score < best ? score : best;
        }
        best = FOR_KEY(rank_of_score)(order, best);
        *items++ = (ITEM)best << format->position_bits | (ITEM)(first ^ format->position_flip);
    }
}

static void FOR_KEY(best_of_blocks)(const rk_item_format *format, const void *keys, size_t first,
                                    size_t count, size_t block, void *items) {
    BY_KIND(best_of_blocks_as, format, keys, first, count, block, items);
}

SPECIALISED void FOR_KEY(best_of_lanes_as)(rk_key_order order, const KEY *restrict keys,
                                           size_t count, size_t lanes, KEY *restrict best) {
    memset(best, 0xff, lanes * sizeof *best);
    for (size_t lane = 0; count >= RK_LANE_GROUP; keys += RK_LANE_GROUP, count -= RK_LANE_GROUP) {
        KEY *group = best + lane;
#pragma GCC unroll 1
        for (size_t i = 0; i < RK_LANE_GROUP; i++) {
            KEY score = FOR_KEY(score)(order, keys[i]);
            group[i] = score < group[i] ? score : group[i];
        }
        lane = lane + RK_LANE_GROUP < lanes ? lane + RK_LANE_GROUP : 0;
    }
    for (size_t lane = 0; lane < lanes; lane++)
        best[lane] = FOR_KEY(rank_of_score)(order, best[lane]);
}

static void FOR_KEY(best_of_lanes)(const rk_item_format *format, const void *keys, size_t first,
                                   size_t count, size_t lanes, void *memory, void *spare) {
    KEY *restrict best = spare;
    ITEM *restrict items = memory;
    const unsigned shift = format->position_bits;

    BY_KIND(best_of_lanes_as, (const KEY *)keys + first, count, lanes, best);
    for (size_t lane = 0; lane < lanes; lane++)
        items[lane] = (ITEM)best[lane] << shift | (ITEM)lane;
}

/* A rank gives its key back without a cache miss, unless that is a zero or a NaN. */
static void FOR_KEY(emit_keys)(const rk_item_format *format, const void *memory, size_t first,
                               size_t count, const rk_row_arrays *row) {
    const ITEM *restrict items = memory;
    KEY *out = (KEY *)row->out_keys + first;
    const unsigned shift = format->position_bits;
    const KEY flip = (KEY)format->order.flip;
    if (KEY_BITS == 8 || !format->order.infinity) {
        for (size_t i = 0; i < count; i++)
            out[i] = (KEY)(items[i] >> shift) ^ flip;
        return;
    }
    KEY ambiguous = 0;
    for (size_t i = 0; i < count; i++) {
        KEY rank = (KEY)(items[i] >> shift) ^ flip;
        out[i] = rank & SIGN ? (KEY)(rank - SIGN) : (KEY)-rank;
        ambiguous |= (KEY)((rank == SIGN) | (rank == WORST));
    }
    if (!ambiguous || !shift)
        return;
    for (size_t i = 0; i < count; i++) {
        KEY rank = (KEY)(items[i] >> shift) ^ flip;
        if (rank == SIGN || rank == WORST)
            out[i] = ((const KEY *)row->keys)[(uint64_t)items[i] & format->position_mask];
    }
}

static const rk_key_steps FOR_KEY(steps) = {
    .items = &FOR_ITEM(item_steps),
    .needs_positions = FOR_KEY(needs_positions),
    .pack = FOR_KEY(pack),
    .filter = FOR_KEY(filter),
    .best_of_blocks = FOR_KEY(best_of_blocks),
    .best_of_lanes = FOR_KEY(best_of_lanes),
    .emit_keys = FOR_KEY(emit_keys),
};

#undef BY_KIND
#undef WORST
#undef SIGN
#undef RANK
#undef KEY_BITS
