"""What a server offers besides tools."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from coordinator.run.context import Run
from coordinator.run.options import Options
from farm.client import CallError, Client
from farm.jsontext import JsonObject
from workers.fuzz.contract import Subject

_MAX_SUBJECTS = 24


@dataclass(frozen=True, slots=True)
class Catalog:
    capabilities: JsonObject
    subjects: Sequence[Subject] = ()
    """Prompts and resource templates."""
    resources: Sequence[str] = ()


async def read_catalog(run: Run[Options], client: Client, wanted: bool) -> Catalog:
    capabilities = client.server.capabilities

    async def listed(capability: str, fetch: Callable[[], Awaitable[list[JsonObject]]]) -> list[JsonObject]:
        try:
            return await fetch() if wanted and capability in capabilities else []
        except CallError as error:
            run.warn("not-listed", f"Its {capability} were not fuzzed: {run.redact.excerpt(str(error))}")
            return []

    subjects = [
        *map(Subject.of_prompt, await listed("prompts", client.list_prompts)),
        *map(Subject.of_template, await listed("resources", client.list_resource_templates)),
    ]
    if len(subjects) > _MAX_SUBJECTS:
        run.warn(
            "not-listed",
            f"Only the first {_MAX_SUBJECTS} of {len(subjects)} prompts and templates were fuzzed.",
        )
    uris = [resource["uri"] for resource in await listed("resources", client.list_resources)]
    return Catalog(capabilities, subjects[:_MAX_SUBJECTS], [uri for uri in uris if run.redact(uri) == uri])
