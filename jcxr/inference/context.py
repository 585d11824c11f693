"""One film on its way through prediction."""

import weakref
from collections.abc import Callable
from typing import Any

from jcxr.io.film import Film


class FilmContext:
    """Holds a film and caches what has been computed from it.

    The members of an ensemble share a context, so work that they have in common is done once.

    Attributes:
        first_attempt: an earlier context of the same film, whose crop to the lungs cut a lesion
            off. If it is set, preprocessing takes a wider crop.
    """

    def __init__(self, film: Film, first_attempt: "FilmContext | None" = None) -> None:
        self.film = film
        self.first_attempt = first_attempt
        self._cache: dict[tuple[Any, ...], Any] = {}

    def cached[T](self, function: Callable[..., T], *args: Any) -> T:
        """Returns `function(self, *args)`, which is computed only the first time."""
        key = (function, *args)
        if key not in self._cache:
            self._cache[key] = function(self, *args)
        return self._cache[key]


def with_wider_crop(context: FilmContext) -> FilmContext:
    """Returns a context for a second attempt at the same film, with a wider crop."""
    # `context` caches the result, so a strong link back would keep a large film from being freed.
    return FilmContext(context.film, first_attempt=weakref.proxy(context))
