"""All that we take from Hydra's private modules.

Its public entry points keep one global instance, read `sys.argv`, and search a single folder of ours or the user's.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import hydra
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import JobReturn

__all__ = ["Hydra", "Override", "application", "get_args_parser", "loader", "parse", "quiet_failures", "quoted"]


def parse(word: str) -> Override:
    return OverridesParser.create().parse_overrides([word])[0]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.double).with_quotes()


def loader(folder: str) -> ConfigLoaderImpl:
    """Composes from one folder, and leaves alone any Hydra program that has called us."""
    return ConfigLoaderImpl(create_config_search_path(folder))


def application(main: str, others: Iterable[str]) -> Hydra:
    """What `hydra.main` would make, with more folders to search."""
    if hydra.__version__.startswith("1.3."):
        version.setbase("1.3")
    search = create_config_search_path(main)
    for folder in others:
        search.prepend("rltorch", folder, anchor=SearchPathQuery(provider="schema"))
    return Hydra("rltorch", ConfigLoaderImpl(search))


@contextmanager
def quiet_failures() -> Iterator[None]:
    """Hydra prints a failed job's raw overrides before it raises the error. We name the job ourselves."""
    original: Any = JobReturn.return_value

    def quietly(job: JobReturn) -> Any:
        with redirect_stderr(io.StringIO()):
            return original.fget(job)

    JobReturn.return_value = original.getter(quietly)  # type: ignore[method-assign]
    try:
        yield
    finally:
        JobReturn.return_value = original  # type: ignore[method-assign]
