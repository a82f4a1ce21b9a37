"""Each operation's arguments, described once. After a change, run proto/generate.py.

Members stand in the order of the public C struct, and the build checks every offset against that.
A member that is added after its operation's release goes last, and needs a Feature.
"""

from generator.vocabulary import (
    BOOL,
    F64,
    U32,
    U64,
    Array,
    Control,
    Enumeration,
    Feature,
    Input,
    Member,
    Nested,
    Operation,
    Output,
    Parameter,
    Repeated,
    Scalar,
    Struct,
)

OUT_DTYPE = Feature("out-dtype", "0.2", "exact sums of integers in a named type")
GUMBEL = Feature("gumbel", "0.2", "the Gumbel draw")
ENGINE_STATE = Feature("engine-state", "0.2", "slots, dense counts and 32-bit parameters")
DISTRIBUTIONS = Feature("distributions", "0.2", "this description of a sampled distribution")
DRAFTS = Feature("drafts", "0.2", "verifying drafts")
COLUMNS = Feature("columns", "0.2", "the columns of tables")
PADDED_ROWS = Feature("padded-rows", "0.2", "a top-k's starts, lengths, shifts and pages")
FEATURES = OUT_DTYPE, GUMBEL, ENGINE_STATE, DISTRIBUTIONS, DRAFTS, COLUMNS, PADDED_ROWS

DTYPE = Enumeration(
    "dtype",
    "u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64",
    c_prefix="RANKD_",
    python="uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64",
)
LAYOUT = Enumeration("layout", "array rows segments", default="array")
DETERMINISM = Enumeration(
    "determinism", "gpu_to_gpu run_to_run not_guaranteed", default="gpu_to_gpu"
)
TIE_BREAK = Enumeration(
    "tie_break",
    "prefer_smaller_index prefer_larger_index unspecified",
    default="prefer_smaller_index",
)
ORDERING = Enumeration("ordering", "stable_sorted sorted unsorted", default="stable_sorted")
SAMPLE_FLAG = Enumeration(
    "sample_flag",
    "keep_ties min_p_last top_p_whole temperature_last final_logprobs gumbel "
    "tempered_logprobs rank_ties",
    are_flags=True,
    c_prefix="RANKD_SAMPLE_",
)
REDUCTION = Enumeration("reduction", "sum min max first difference", default="sum")
COMPARISON = Enumeration(
    "comparison",
    "less equal less_equal greater not_equal greater_equal",
    python="< == <= > != >=",
)
COLUMN_TYPE = Enumeration(
    "column_type", "number boolean decimal fixed_binary binary large_binary", default="number"
)
ENUMERATIONS = (
    DTYPE,
    LAYOUT,
    DETERMINISM,
    TIE_BREAK,
    ORDERING,
    SAMPLE_FLAG,
    REDUCTION,
    COMPARISON,
    COLUMN_TYPE,
)
WIDE_OR_NARROW = "DTYPE_I64 (the default) or DTYPE_I32"


def shape(offsets: type[Array] = Array) -> Member:
    """`offsets` is their kind, if the operation takes segments."""
    members = (
        Scalar("layout", 1, LAYOUT),
        Scalar("rows", 2, U64, doc="rows and segments: how many"),
        Scalar("length", 3, U64, doc="rows: of one row; array and segments: of the whole array"),
        Scalar("stride", 4, U64, doc="rows: from one row's start to the next; 0 means `length`"),
        offsets("offsets", 5, is_offsets=True, doc="segments: rows + 1 of them, as i64"),
        Scalar("longest", 0, U64),
    )
    return Nested(
        "shape", 2, Struct("Shape", members, doc="All sizes count elements.", is_anonymous=True)
    )


def index_type(tag: int, of: str = "") -> Member:
    return Scalar("index_type", tag, DTYPE, doc=of + WIDE_OR_NARROW)


def value_bytes(tag: int) -> Member:
    return Scalar("value_bytes", tag, U32, doc="1, 2, 4, 8 or 16")


def length_from(tag: int) -> Member:
    doc = "one i64, read when the request's turn comes; the shape gives its limit"
    return Control("length_from", tag, stays_on_host=True, gives="shape.length", doc=doc)


def other_length_from(tag: int) -> Member:
    return Control("other_length_from", tag, stays_on_host=True, gives="other_length")


def out_dtype(tag: int) -> Member:
    return Scalar("out_dtype", tag, DTYPE, feature=OUT_DTYPE, doc="for a sum of integers")


SORT = (
    shape(Control),
    Scalar("dtype", 3, DTYPE),
    index_type(4),
    value_bytes(5),
    Scalar("descending", 11, BOOL),
    Input("keys", 6),
    Input("values", 7),
    Output("out_keys", 8, 2, in_place_of="keys"),
    Output("out_indices", 9, 3),
    Output("out_values", 10, 4, in_place_of="values"),
    length_from(12),
)

PAGES = Struct(
    "Pages",
    (
        Input("table", 1, doc="i32"),
        Scalar("width", 2, U64, doc="the entries in a row of the table"),
        Scalar("stride", 3, U64, doc="0 gives every row the same ones"),
        Scalar("size", 4, U64, doc="the keys in a page: a power of two; 0 means 1"),
        Input("rows", 5, doc="one i32 a row: the table's row that it uses, in place of its own"),
        Scalar("count", 6, U64, doc="with `rows`: how many rows the table has"),
    ),
    doc="Maps row r's index i to table[r * stride + i / size] * size + i % size, or else to -1.",
    principal="table",
)

TOPK = (
    shape(Control),
    Scalar("dtype", 3, DTYPE),
    index_type(4),
    value_bytes(5),
    Scalar("smallest", 15, BOOL),
    Scalar("determinism", 16, DETERMINISM),
    Scalar("tie_break", 17, TIE_BREAK),
    Scalar("ordering", 18, ORDERING),
    Scalar("k", 12, U64),
    Scalar("width", 14, U64, doc="elements a row in each output; 0 means `k`"),
    Control("row_k", 13, doc="one i64 a row, in place of `k`"),
    Input("keys", 6),
    Input("values", 7),
    Output("out_keys", 8, 2),
    Output("out_indices", 9, 3),
    Output("out_values", 10, 4),
    Output("out_counts", 11, 5, doc="one i64 a row"),
    length_from(19),
    Input("starts", 20, feature=PADDED_ROWS, doc="one i32 a row: its first key that is ranked"),
    Input("lengths", 21, feature=PADDED_ROWS, doc="one i32 a row: how many keys are ranked"),
    Input("shifts", 22, feature=PADDED_ROWS, doc="one i32 a row: added to its indices"),
    Nested("pages", 23, PAGES, feature=PADDED_ROWS),
)

MASK = Struct(
    "Mask",
    (
        Input("words", 1, doc="i32"),
        Scalar("width", 2, U64, doc="the words in a row"),
        Scalar("stride", 3, U64, doc="0 gives every row the same mask"),
    ),
    doc="Row r may draw token t if bit t % 32 of word r * stride + t / 32 is 1.",
    principal="words",
)


def token_lists(message: str, third: Input) -> Struct:
    members = (
        Input("offsets", 1, doc="i64"),
        Input("tokens", 2, doc="i32"),
        third,
        Scalar("length", 4, U64, doc="entries in all"),
    )
    doc = "Row r has entries [offsets[r], offsets[r + 1]), with strictly rising tokens."
    return Struct(message, members, doc=doc)


BIAS = token_lists("Bias", Input("values", 3, doc="f32"))
HISTORY = token_lists(
    "History",
    Input("counts", 3, doc="i32: how often each was generated; 0 if it is only in the prompt"),
)

SLOTS = Struct(
    "Slots",
    (
        Input("values", 1, doc="one a row"),
        Scalar("dtype", 2, DTYPE, doc=WIDE_OR_NARROW),
        Scalar("count", 3, U64, doc="of the slots that the parameters and the counts have"),
    ),
    doc="Row r takes its parameters, but for its position, and its counts from slot values[r].",
    principal="values",
)
COUNTS = Struct(
    "Counts",
    (
        Input("generated", 1, doc="i32: how often slot s generated token t, at s * stride + t"),
        Scalar("stride", 2, U64, doc="0 gives every slot the same counts"),
        Nested("prompt", 3, MASK, doc="a bit for each token that is in the slot's prompt"),
    ),
    doc="A history as dense tables. Either may be left out.",
)
INTEGERS = Struct(
    "Integers",
    (
        Input("values", 1),
        Scalar("dtype", 2, DTYPE, doc=WIDE_OR_NARROW),
        Scalar("width", 3, U64),
        Scalar("stride", 4, U64, doc="0 gives every row the same ones"),
    ),
    doc="Row r has the `width` integers from r * stride on.",
    principal="values",
)
DRAFT_TABLES = Struct(
    "Drafts",
    (
        Scalar("requests", 1, U64),
        Nested("tokens", 2, INTEGERS, doc="a row for each request, padded with -1"),
        Nested("parents", 3, INTEGERS, doc="the earlier draft that each follows, or -1"),
        Input("starts", 4, doc="requests + 1 of i32: where each request's rows of logits begin"),
    ),
    doc="Without parents the drafts are a chain. Without starts a request has width + 1 rows.",
    given_by="requests",
)

# None is a control array. The kernels check each row's own, since a bad one fails that row alone.
SAMPLE = (
    shape(Input),
    Scalar("dtype", 3, DTYPE),
    index_type(4, of="of tokens and ranks: "),
    Input("logits", 5),
    Nested("mask", 15, MASK),
    Nested("bias", 16, BIAS),
    Nested("history", 17, HISTORY),
    Parameter("repetition", 18, "F32s", python="repetition_penalty", doc="default 1"),
    Parameter("frequency", 19, "F32s", python="frequency_penalty", doc="default 0"),
    Parameter("presence", 20, "F32s", python="presence_penalty", doc="default 0"),
    Parameter("temperature", 8, "F32s", doc="default 1; 0 is greedy"),
    Parameter("min_p", 11, "F32s", doc="default 0"),
    Parameter("top_k", 9, "I64s", doc="default off"),
    Parameter("top_p", 10, "F32s", doc="default 1"),
    Parameter("flags", 14, "U32s", doc="sums of SampleFlag"),
    Parameter("seed", 12, "U64s", doc="by default each row gets a fresh one"),
    Parameter("position", 13, "U64s", doc="default 0"),
    Scalar("entropy", 0, U64),
    Output("out_tokens", 6, 2),
    Output("out_status", 7, 3, doc="one RowStatus a row, as i32"),
    Output("out_seeds", 21, 4, doc="u64"),
    Output("out_logprobs", 22, 5, doc="f32"),
    Output("out_ranks", 23, 6),
    Scalar("top_n", 24, U64, doc="the next two have this many a row, or the vocabulary if less"),
    Output("out_top_tokens", 25, 7),
    Output("out_top_logprobs", 26, 8, doc="f32"),
    Nested("slots", 27, SLOTS, feature=ENGINE_STATE),
    Nested("counts", 28, COUNTS, feature=ENGINE_STATE, doc="in place of `history`"),
    Parameter("top_k_i32", 29, "I32s", feature=ENGINE_STATE),
    Parameter("seed_i32", 30, "I32s", feature=ENGINE_STATE),
    Parameter("position_i32", 31, "I32s", feature=ENGINE_STATE),
    Nested("asked", 32, INTEGERS, feature=DISTRIBUTIONS, doc="tokens, padded with -1"),
    Output("out_asked_logprobs", 33, 9, feature=DISTRIBUTIONS, doc="f32"),
    Scalar("kept_n", 34, U64, feature=DISTRIBUTIONS, doc="the next has this many a row"),
    Output("out_kept_tokens", 35, 10, feature=DISTRIBUTIONS),
    Output("out_kept_counts", 36, 11, feature=DISTRIBUTIONS),
    Output("out_filtered_logits", 37, 12, feature=DISTRIBUTIONS, doc="f32, one a token"),
    Output("out_probabilities", 38, 13, feature=DISTRIBUTIONS, doc="f32, one a token"),
    Nested("drafts", 39, DRAFT_TABLES, feature=DRAFTS, doc="this and the rest are for Verify"),
    Output("out_counts", 40, 14, feature=DRAFTS),
    Output("out_nodes", 41, 15, feature=DRAFTS),
)

COPY = (
    shape(),
    Scalar("item_bytes", 3, U32, doc="0 means 1"),
    Input("items", 4),
    Output("out_items", 5, 2),
    length_from(6),
)

MERGE = (
    shape(),
    Scalar("other_length", 3, U64),
    Scalar("dtype", 4, DTYPE),
    value_bytes(5),
    Scalar("descending", 6, BOOL),
    Input("keys", 7),
    Input("other_keys", 8),
    Input("values", 9),
    Input("other_values", 10),
    Output("out_keys", 11, 2),
    Output("out_values", 12, 3),
    Output("out_count", 13, 4),
    length_from(14),
    other_length_from(15),
)

SEARCH = (
    shape(),
    Scalar("other_length", 3, U64, doc="of the needles"),
    Scalar("dtype", 4, DTYPE),
    index_type(5),
    Scalar("descending", 6, BOOL),
    Input("keys", 7),
    Input("needles", 8),
    Output("out_lower", 9, 2),
    Output("out_upper", 10, 3),
    length_from(11),
    other_length_from(12),
)

GROUP = (
    shape(),
    Scalar("dtype", 3, DTYPE),
    Scalar("value_dtype", 4, DTYPE),
    index_type(5, of="of the lengths: "),
    Scalar("reduction", 6, REDUCTION),
    Input("keys", 7),
    Input("values", 8),
    Output("out_keys", 9, 2, counted_by=1),
    Output("out_values", 10, 3, counted_by=1),
    Output("out_lengths", 11, 4, counted_by=1),
    Output("out_count", 12, 5),
    length_from(13),
    out_dtype(14),
)

TEST = Struct(
    "Test",
    (
        Input("flags", 1, doc="u8"),
        Scalar("comparison", 2, COMPARISON),
        Control("bound", 3, stays_on_host=True, doc="one key"),
    ),
    doc="Flags, or else a comparison and a bound.",
)


def part(number: int) -> Struct:
    results = 4 * number - 2
    members = (
        Output("out_keys", 1, results, counted_by=number),
        Output("out_indices", 2, results + 1, counted_by=number),
        Output("out_values", 3, results + 2, counted_by=number),
        Output("out_count", 4, results + 3),
    )
    return Struct("Part", members)


SELECT = (
    shape(),
    Scalar("dtype", 3, DTYPE),
    index_type(4),
    value_bytes(5),
    Input("keys", 6),
    Input("values", 7),
    Nested("first_test", 8, TEST),
    Nested("second_test", 9, TEST),
    Nested("first", 10, part(1)),
    Nested("second", 11, part(2)),
    Nested("rest", 12, part(3)),
    length_from(13),
)

# The kernels of these two check their offsets, so that those need not leave the GPU.
REDUCE = (
    shape(Input),
    Scalar("dtype", 3, DTYPE),
    Scalar("reduction", 4, REDUCTION),
    Input("values", 5),
    Output("out_values", 6, 2),
    length_from(7),
    out_dtype(8),
)

SCAN = (
    shape(Input),
    Scalar("dtype", 3, DTYPE),
    Scalar("key_dtype", 4, DTYPE),
    Scalar("reduction", 5, REDUCTION),
    Scalar("exclusive", 6, BOOL),
    Input("values", 7),
    Input("keys", 8),
    Output("out_values", 9, 2),
    length_from(10),
    out_dtype(11),
)

HISTOGRAM = (
    shape(),
    Scalar("dtype", 3, DTYPE),
    Scalar("bins", 4, U64),
    Scalar("low", 5, F64),
    Scalar("high", 6, F64),
    Control("edges", 7, doc="in place of low and high"),
    Input("keys", 8),
    Output("out_counts", 9, 2, doc="i64"),
    length_from(10),
)

GATHER = (
    shape(),
    Scalar("other_length", 3, U64, doc="of the items"),
    index_type(4),
    Scalar("item_bytes", 5, U32),
    Input("indices", 6),
    Input("items", 7),
    Output("out_items", 8, 2),
    length_from(9),
    other_length_from(10),
)

FIELD = Struct(
    "Field",
    (
        Scalar("offset", 1, U32, doc="in bytes"),
        Scalar("count", 2, U32, doc="0 means 1; a byte string is so many DTYPE_U8"),
        Scalar("dtype", 3, DTYPE),
        Scalar("descending", 4, BOOL),
    ),
)
RECORD_ORDER = Struct(
    "RecordOrder",
    (Scalar("record_bytes", 1, U32), Repeated("fields", 2, FIELD, count="field_count", most=32)),
    is_anonymous=True,
)

# Python calls the records keys, so that they can take the same path as other keys.
SORT_RECORDS = (
    shape(Control),
    Nested("order", 3, RECORD_ORDER),
    index_type(4),
    Input("records", 5, python="keys"),
    Output("out_records", 6, 2, python="out_keys"),
    Output("out_indices", 7, 3),
    length_from(8),
)

TOPK_RECORDS = (
    *SORT_RECORDS,
    Output("out_counts", 9, 4),
    Scalar("k", 10, U64),
    Scalar("smallest", 11, BOOL),
)

# The kernels check a column's offsets and the indices as they read them, so neither is copied.
COLUMN = Struct(
    "Column",
    (
        Scalar("type", 1, COLUMN_TYPE),
        Scalar("dtype", 2, DTYPE, doc="of a number"),
        Scalar("item_bytes", 3, U32, doc="of a decimal or a fixed binary"),
        Scalar("first_bit", 4, U32, doc="of the validity and of booleans: from 0 to 7"),
        Scalar("values_bytes", 5, U64, doc="of a binary column"),
        Input("values", 6),
        Input("offsets", 7, doc="binary: one more than the rows, as i32, or i64 if it is large"),
        Input("validity", 8, doc="a bit for each row, which is 0 for a null"),
    ),
    doc="The buffers of an Arrow array.",
    given_by="type",
)
SORT_KEY = Struct(
    "SortKey",
    (
        Nested("column", 1, COLUMN),
        Scalar("descending", 2, BOOL),
        Scalar("nulls_first", 3, BOOL, doc="in either direction"),
    ),
)

SORT_COLUMNS = (
    shape(),
    index_type(3),
    Repeated("keys", 4, SORT_KEY, count="key_count", most=12),
    Scalar("limit", 5, U64, doc="if not 0, only so many rows are returned, and no groups"),
    Scalar("group_keys", 6, U32, doc="the leading keys that a group shares; 0 means all"),
    Output("out_indices", 7, 2),
    Output("out_offsets", 8, 3, counted_by=1, doc="i64: each group's start, and then the end"),
    Output("out_count", 9, 4, doc="of the groups"),
)

INDEXED_COLUMN = (
    Scalar("other_length", 3, U64, doc="the column's rows"),
    Nested("column", 4, COLUMN),
    index_type(5),
)

GATHER_COLUMN = (
    shape(),
    *INDEXED_COLUMN,
    Scalar("out_values_bytes", 6, U64, doc="binary: the most that the gathered values may take"),
    Input("indices", 7),
    Output("out_values", 8, 2, counted_by=1),
    Output("out_offsets", 9, 3),
    Output("out_validity", 10, 4),
)

REDUCE_COLUMN = (
    shape(Control),
    *INDEXED_COLUMN,
    Input("indices", 6),
    Output("out_sums", 7, 2, doc="f64 for floats, and otherwise signed integers of 16 bytes"),
    Output("out_mins", 8, 3),
    Output("out_maxes", 9, 4),
    Output("out_counts", 10, 5, doc="i64: the values that are not null"),
)

OPERATIONS = (
    Operation(
        "sort",
        "Sort",
        16,
        SORT,
        response_doc="Outputs are laid out like the keys, with zeros outside the rows.",
    ),
    Operation("topk", "TopK", 17, TOPK),
    Operation(
        "sample", "Sample", 18, SAMPLE, doc="The shape is one array or rows of the vocabulary."
    ),
    Operation("verify", "Verify", 30, SAMPLE, borrows="Sample"),
    Operation("copy", "Copy", 19, COPY, has_rpc=False),
    Operation("merge", "Merge", 20, MERGE),
    Operation("search", "Search", 21, SEARCH),
    Operation("group", "Group", 22, GROUP),
    Operation("select", "Select", 23, SELECT),
    Operation("reduce", "Reduce", 24, REDUCE),
    Operation("scan", "Scan", 25, SCAN),
    Operation("histogram", "Histogram", 26, HISTOGRAM),
    Operation("gather", "Gather", 27, GATHER),
    Operation("sort_records", "SortRecords", 28, SORT_RECORDS),
    Operation("topk_records", "TopKRecords", 29, TOPK_RECORDS),
    Operation("sort_columns", "SortColumns", 31, SORT_COLUMNS, feature=COLUMNS),
    Operation("gather_column", "GatherColumn", 32, GATHER_COLUMN, feature=COLUMNS),
    Operation("reduce_column", "ReduceColumn", 33, REDUCE_COLUMN, feature=COLUMNS),
)
