"""What can go wrong with a schema."""


class SchemaError(Exception):
    """The schema is broken, is past a limit, or no value could be made for it. The text is one line."""


class Unsatisfiable(SchemaError):
    """It is proven that no value satisfies the schema."""


class Unsupported(SchemaError):
    """The schema may be fine, but is past one of our limits or needs something fetched."""


class Undecidable(Exception):
    """Validity can't be judged. Never leaves the package."""
