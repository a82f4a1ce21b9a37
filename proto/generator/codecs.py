"""The C that copies each operation's arguments to and from nanopb's structs."""

from collections.abc import Callable, Iterator

from generator import vocabulary as words
from operations import ENUMERATIONS, OPERATIONS

# The messages within the operations' own, each after any that it holds.
PARTS = (
    *("Array", "F32s", "I32s", "I64s", "U32s", "U64s", "Shape", "Word", "Fence", "Options"),
    *("Mask", "Bias", "History", "Slots", "Counts", "Integers", "Drafts", "Report"),
    *("Field", "RecordOrder", "Test", "Part", "Column", "SortKey", "Pages"),
)


def header() -> Iterator[str]:
    yield "#ifndef RK_MESSAGES_H\n#define RK_MESSAGES_H\n\n#include <rankd.pb.h>\n"
    for kind, first, first_type in (
        ("request", "options", "Options"),
        ("response", "report", "Report"),
    ):
        yield f"/* Every operation's {kind} begins as `any` does. */"
        yield f"typedef union rk_{kind}_message {{"
        yield f"    struct {{ bool has_{first}; rk_pb_{first_type} {first}; }} any;"
        yield from (f"    rk_pb_{o.message}{kind.title()} {o.name};" for o in OPERATIONS)
        yield f"}} rk_{kind}_message;\n"
    yield "#endif"


def _sibling(at: words.Place, name: str) -> str:
    return at.path.removesuffix(at.member.name) + name


def _copy(path: str) -> str:
    return f"    to->{path} = (__typeof__(to->{path}))from->{path};"


def _convert_each(
    at: words.Place,
    repeated: words.Repeated,
    count: str,
    convert: Callable[[words.Place], Iterator[str]],
) -> Iterator[str]:
    yield f"    for (size_t i = 0; i < rk_min(from->{count}, {repeated.most}); i++) {{"
    for inner in words.places(repeated.struct.members, (*at.within, repeated.element("i"))):
        yield from ("    " + line for line in convert(inner))
    yield "    }"


def _to_message(at: words.Place) -> Iterator[str]:
    member = at.member
    if isinstance(member, words.Scalar):
        yield _copy(at.path)
    elif isinstance(member, words.Parameter):
        yield _copy(f"{at.path}.stride")
    elif isinstance(member, words.Repeated):
        yield f"    to->{at.path}_count = from->{_sibling(at, member.count)};"
        yield from _convert_each(at, member, _sibling(at, member.count), _to_message)
    elif isinstance(member, words.Nested):
        # A struct with a name of its own is optional, and is there if one of its arrays is.
        given = " || ".join(f"from->{sign}" for sign in words.signs(at))
        present = "true" if member.struct.is_anonymous else given
        yield f"    to->{_sibling(at, f'has_{member.name}')} = {present};"


def _to_args(at: words.Place) -> Iterator[str]:
    member, path = at.member, at.path
    if isinstance(member, words.Scalar):
        yield _copy(path)
    elif isinstance(member, words.Parameter):
        several = f"from->{path}.values.size > sizeof *to->{path}.values"
        yield f"    to->{path}.stride = from->{path}.stride ? from->{path}.stride : {several};"
    elif isinstance(member, words.Repeated):
        yield f"    to->{_sibling(at, member.count)} = from->{path}_count;"
        yield from _convert_each(at, member, f"{path}_count", _to_args)


def _conversions(operation: words.Operation) -> Iterator[str]:
    name, struct, request = operation.name, operation.struct, f"rk_pb_{operation.message}Request"
    sent = [at for at in words.places(operation.members) if at.member.tag]
    yield f"static void {name}_to_message(const rk_args *args, rk_request_message *message) {{"
    yield f"    const {struct} *from = &args->{name};\n    {request} *to = &message->{name};"
    yield from (line for at in sent for line in _to_message(at))
    yield f"}}\n\nstatic void {name}_to_args(const rk_request_message *message, rk_args *args) {{"
    yield f"    const {request} *from = &message->{name};\n    {struct} *to = &args->{name};"
    yield f"    *to = ({struct}){{.size = sizeof *to}};"
    yield from (line for at in sent for line in _to_args(at))
    yield "}\n"


def _array_fields(operation: words.Operation) -> Iterator[str]:
    request, response = (f"rk_pb_{operation.message}{kind}" for kind in ("Request", "Response"))
    yield f"static const rk_array_fields {operation.name}_arrays[] = {{"
    for at in operation.arrays:
        present = f"offsetof({request}, {_sibling(at, f'has_{at.member.name}')})"
        is_output = isinstance(at.member, words.Output)
        result = f"offsetof({response}, {at.result})" if is_output else "0"
        yield f"    {{{present}, offsetof({request}, {at.path}), {result}}},"
    yield "};\n"


def _checks() -> Iterator[str]:
    for enumeration in ENUMERATIONS:
        prefix = enumeration.c_prefix or f"RANKD_{enumeration.name.upper()}_"
        for value, number in enumeration.numbered():
            name = prefix + value.upper()
            yield f'_Static_assert({name} == {number}, "{name} differs from proto/operations.py");'
    members = (at.member for operation in OPERATIONS for at in operation.arrays)
    for message in sorted({m.message for m in members if isinstance(m, words.Parameter)}):
        yield (
            f"_Static_assert(offsetof(rk_pb_{message}, stride) == sizeof(rk_pb_Array), "
            '"a parameter begins as an Array does");'
        )


def source() -> Iterator[str]:
    yield '#include "proto/base/size.h"\n#include "proto/wire/codec.h"'
    yield '#include "proto/wire/encoder.h"\n'
    messages = (o.message + kind for o in OPERATIONS for kind in ("Request", "Response"))
    yield from (f"RK_DEFINE_ENCODER(rk_pb_{name})" for name in dict.fromkeys([*PARTS, *messages]))
    for operation in OPERATIONS:
        yield from _array_fields(operation)
        yield from _conversions(operation)
    yield "const rk_codec rk_codecs[RK_OP_COUNT] = {"
    for operation in OPERATIONS:
        name, message = operation.name, f"rk_pb_{operation.message}"
        yield f"    {{&rk_{name}_operation, rk_pb_Method_METHOD_{operation.code},"
        yield f"     {message}Request_fields, {message}Response_fields,"
        yield f"     RK_ENCODER({message}Request), RK_ENCODER({message}Response),"
        yield f"     {name}_arrays, {name}_to_message, {name}_to_args}},"
    yield "};\n"
    yield from _checks()
