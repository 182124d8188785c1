"""A shortcut past jsonschema, through jsonschema-rs. It only ever says "valid".

Native code cannot be interrupted, and a deep value overflows its stack. So it gets only schemas that are small
with their references written out, which bounds both its time and its depth.
"""

from collections.abc import Callable
from itertools import islice

from farm.jsontext import Json
from farm.schema.document import Document

_MAX_SUBSCHEMAS = 1000
_NEED_OUR_JUDGE = {"pattern", "patternProperties", "uniqueItems", "multipleOf"}
_NEED_OUR_JUDGE |= {"unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"}


def surely_valid(document: Document) -> Callable[[Json], bool]:
    """A test that is false for every invalid value, and for any that it cannot judge safely."""
    nodes = list(islice(document.written_out(), _MAX_SUBSCHEMAS + 1))
    if len(nodes) > _MAX_SUBSCHEMAS or any(node.keys() & _NEED_OUR_JUDGE for node in nodes):
        return lambda value: False
    import jsonschema_rs  # Takes 0.1 s, which a storm need not pay.

    try:
        dialect = getattr(jsonschema_rs, document.dialect.__name__)
        is_valid = dialect(document.root, validate_formats=False, offline=True).is_valid
    except (ValueError, jsonschema_rs.ReferencingError):
        return lambda value: False

    def check(value: Json) -> bool:
        try:
            return bool(is_valid(value))
        except ValueError:  # A lone surrogate, or a HugeNumber.
            return False

    return check
