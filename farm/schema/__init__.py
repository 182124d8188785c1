"""Valid values, mutations and shrinking from a JSON Schema."""

from farm.schema.errors import SchemaError, Unsatisfiable
from farm.schema.schema import Schema, best_effort_example
from farm.schema.validation import Verdict, Violation

__all__ = ["Schema", "SchemaError", "Unsatisfiable", "Verdict", "Violation", "best_effort_example"]
