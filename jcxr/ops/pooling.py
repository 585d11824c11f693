"""Max pooling, and the inverse of one that remembers its maxima's places. No scatter or gather."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def max_pool(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Maxima of `x` (N, H, W, C) and their places, 0 to 3 in reading order.

    An odd last row or column is dropped. Of equal values the first wins, and takes the gradient.
    """
    a, b, c, d = _corners(lax.stop_gradient(x))
    upper, lower = (b > a).astype(jnp.int8), (d > c).astype(jnp.int8) + 2
    places = jnp.where(jnp.maximum(c, d) > jnp.maximum(a, b), lower, upper)
    return _pick(x, places, x.shape[1:3]), places


def max_unpool(x: jax.Array, places: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Puts each value of `x` back at its place in a zero image of `size` (H, W)."""
    return _place(x, places, tuple(size))


def overlapping_max_pool(x: jax.Array) -> jax.Array:
    """3x3 maxima, two apart, of `x` (N, H, W, C), which is never negative and has even sides."""

    def along(x: jax.Array, axis: int) -> jax.Array:
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = (part.squeeze(axis + 1) for part in jnp.split(pairs, 2, axis + 1))
        edges = [(1, -1, 0) if other == axis else (0, 0, 0) for other in range(4)]
        before = lax.pad(odd, jnp.zeros((), x.dtype), edges)
        best = jnp.where(odd > even, odd, even)
        return jnp.where(best > before, best, before)

    return along(along(x, 1), 2)


def _corners(x: jax.Array) -> list[jax.Array]:
    n, h, w, c = x.shape
    return [
        lax.slice(x, (0, i, j, 0), (n, h // 2 * 2, w // 2 * 2, c), (1, 2, 2, 1))
        for i, j in _CORNERS
    ]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _pick(x: jax.Array, places: jax.Array, size: tuple[int, ...]) -> jax.Array:
    a, b, c, d = _corners(x)
    return jnp.where(places < 2, jnp.where(places == 0, a, b), jnp.where(places == 2, c, d))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _place(x: jax.Array, places: jax.Array, size: tuple[int, ...]) -> jax.Array:
    n, h, w, c = x.shape
    corner = jnp.arange(4, dtype=places.dtype).reshape(2, 1, 2, 1)
    y = jnp.where(places[:, :, None, :, None] == corner, x[:, :, None, :, None], 0)
    return jnp.pad(
        y.reshape(n, 2 * h, 2 * w, c), ((0, 0), (0, size[0] % 2), (0, size[1] % 2), (0, 0))
    )


# Each is the other's transpose, which spares autodiff's four padded copies.
_pick.defvjp(
    lambda x, places, size: (_pick(x, places, size), places),
    lambda size, places, g: (_place(g, places, size), None),
)
_place.defvjp(
    lambda x, places, size: (_place(x, places, size), places),
    lambda size, places, g: (_pick(g, places, size), None),
)
