"""Valid values, mutations and shrinking from a JSON Schema."""

from farm.schema.canaries import CANARIES, Canary, canaries_in
from farm.schema.edits import Category
from farm.schema.errors import SchemaError, Unsatisfiable, Unsupported
from farm.schema.mutator import Mutation, Mutator
from farm.schema.schema import Schema, best_effort_example
from farm.schema.shrinking import shrink
from farm.schema.sites import ABSENT
from farm.schema.validation import Verdict, Violation

__all__ = [
    "ABSENT",
    "CANARIES",
    "Canary",
    "Category",
    "Mutation",
    "Mutator",
    "Schema",
    "SchemaError",
    "Unsatisfiable",
    "Unsupported",
    "Verdict",
    "Violation",
    "best_effort_example",
    "canaries_in",
    "shrink",
]
