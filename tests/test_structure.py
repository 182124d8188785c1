"""Rules about the source that the import contracts in pyproject.toml cannot state."""

import grimp
import pytest

PACKAGES = ("farm", "workers", "coordinator")


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def test_no_module_imports_itself_through_others(imports):
    cycles = [
        (module, *chain)
        for module in sorted(imports.modules)
        for other in imports.find_modules_directly_imported_by(module)
        if (chain := imports.find_shortest_chain(other, module))
    ]
    assert cycles == []


def test_nothing_imports_the_entry_point(imports):
    assert "typer" in imports.modules and "_gauntlet_farm" not in imports.modules
