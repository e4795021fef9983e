import jax
import jax.numpy as jnp


@jax.jit
def heat(grid):
    def step(_, u):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.25 * around)

    return jax.lax.fori_loop(0, 20, step, grid)


@jax.jit
def soften(x):
    return jax.nn.softmax(2 * jnp.tanh(x), axis=1).sum(0)


@jax.jit
def nearest(x):
    return ((x[:300, None, :64] - x[None, :300, :64]) ** 2).sum(-1).min(1)


values = jnp.ones((1000, 1000))
for _ in range(150):
    for kernel in heat, soften, nearest:
        kernel(values).block_until_ready()
