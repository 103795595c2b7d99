"""NumPy calls for every backend to make. ``a`` and ``b`` are 4 by 4, ``v`` has 4 elements, and ``i`` are indices."""

import numpy as np

# Every backend has kernels for these, given float32.
COMMON = """
a + b; a * 2; 1 - a; a / 3; a ** 2; np.abs(a) ** 0.5; a > v; a.T + 1; a.T * b; a[::-1, 1::2] * 2; np.tanh(a)
a.sum(); a.sum(0); a.sum(axis=(0, 1), keepdims=True); a.prod(1); a.mean(); a.mean(axis=-1, keepdims=True)
a.max(); a.min(0); a.max(1, keepdims=True); a.argmax(); a.argmin(1); a.any(0); a.all(); a.var(); a.std(1, ddof=1)
a @ b; a @ v; v @ v; a.T @ a; np.stack([a, b]) @ b; np.vecdot(a, v); np.tensordot(a, b, 1); np.linalg.outer(v, v)
a[1]; a[1, 2]; a[None, ..., ::-2]; a[1:3, 1:]; a[::3]; a.T; a.reshape(2, 8); a.T.reshape(-1); a.T.ravel("K")
a.flatten("F"); a.copy(); a.T.copy(); np.flip(a); np.broadcast_to(v, (3, 4)); np.linalg.diagonal(a); a.real; a.imag
a[i]; a[:, i]; a[i, i]; a[1, i]; a[i[:, None], i]; np.stack([a, b])[0, :, i]; np.stack([a, b])[..., None, i]
a[a > 1]; a[v > 1]; a[:, v > 1]; a[a > 1].sum(); a[a > 100]; a[i[0]]; a[a.argmax() % 4]
np.take(a, i); np.take(a, i, axis=1); np.take(a, 2, axis=0); np.take_along_axis(a, a.argsort(1, stable=True), 1)
np.where(a > 1, a, b); np.where(a > 1, a, 0); np.clip(a, 1, 3); np.clip(a, None, v); np.round(a)
a.astype("f4"); a.astype("c8"); a.astype(bool); (a > 1).astype("i4"); np.abs(a).astype("u1")
np.concatenate([a, b]); np.concatenate([a, b], axis=None); np.stack([a, b], 1); np.roll(a, 1); np.roll(a, -1, 1)
np.tile(v, (2, 2)); np.repeat(a, 2, 1); np.tril(a); np.triu(a, 1); np.diff(a); np.zeros_like(a); np.ones_like(a.T)
np.full_like(a, 3); np.sort(a); np.sort(a, None); np.argsort(a, 0, stable=True); np.searchsorted(np.sort(v), a)
np.nonzero(a > 1); np.count_nonzero(a > 1); np.cumulative_sum(a, axis=0); np.cumulative_prod(v)
np.linalg.solve(p, v); np.linalg.solve(p, b); np.linalg.inv(p); np.linalg.cholesky(p); np.linalg.det(p)
np.linalg.slogdet(p); np.linalg.eigvalsh(p); np.fft.fft(a); np.fft.ifft(a, 6, 0); np.fft.rfft(a); np.fft.fftn(a)
"""
# Some backends leave these to the host.
OTHERS = """
a[:0].sum(0); a[:0] + 1; a.sum(dtype="f8"); a.mean(dtype="f4"); a.sum(initial=2); a.var(dtype="f8"); a + np.float64(2)
a < 300; a // 2; a % 3; -a; ~a; a & b; a << 1; np.divmod(a, 3); np.add(a, b, dtype="f8"); 2 ** np.abs(a); a.view("u1")
np.take(a, i + 9, mode="clip"); np.take(a, i, mode="wrap"); np.round(a, 1); np.repeat(v, [1, 0, 2, 1]); np.diff(a, 2, 0)
np.dot(a, b); np.dot(v, v); np.outer(v, v); np.trace(a); np.einsum("ij,jk->ki", a, b); np.einsum("ii->i", a)
np.cumsum(a); np.cumsum(a, 1); np.cumprod(v); np.nansum(a, 0); np.nanmean(a); np.median(a, 0); np.percentile(a, 30)
np.unique(a); np.unique(a, return_index=True, return_inverse=True, return_counts=True); np.isin(a, v); np.flatnonzero(a)
np.bincount(i % 4); np.bincount(i % 4, minlength=9); np.pad(a, 1); np.hstack([a, b]); np.add.reduce(a)
np.linalg.norm(a); np.linalg.norm(a, 1, 0); np.linalg.norm(a, 2); np.linalg.vector_norm(a, axis=0, ord=1)
np.linalg.svdvals(a); np.linalg.svd(a, compute_uv=False); np.linalg.eigh(p)[0]; np.abs(np.linalg.eigh(p)[1][:, -1])
np.matmul(*np.linalg.qr(a)); np.linalg.svd(a)[1]; np.linalg.pinv(p); np.linalg.matrix_power(p, 2)
np.linalg.cholesky(np.tril(p)); np.linalg.eigvalsh(np.tril(p)); np.linalg.inv(np.stack([p, p]))
np.fft.irfft(a); np.fft.fft2(a); np.fft.ifft2(a); np.fft.ifftn(a); np.fft.fftshift(a); np.fft.ifftshift(v)
np.fft.fft(a, norm="ortho"); np.fft.rfft(a, 7, 0, "forward"); np.searchsorted(np.sort(v), v, "right")
np.count_nonzero(a, axis=0, keepdims=True); np.tril(v); np.roll(a, (1, 2), (0, 1)); np.tile(a, 2); np.repeat(a, 3)
"""


def split(text):
    return [call.strip() for line in text.splitlines() for call in line.split(";") if call.strip()]


def make_arrays(dtype, nan=False):
    """Small numbers, with ties and zeros. ``p`` is positive definite."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(7)

    def numbers(*shape):
        array = rng.integers(0 if dtype.kind in "bu" else -3, 6, shape) * (0.75 if dtype.kind in "fc" else 1)
        return (array + 0.5j * rng.integers(-3, 3, shape) if dtype.kind == "c" else array).astype(dtype)

    arrays = {"a": numbers(4, 4), "b": numbers(4, 4), "v": numbers(4), "i": np.array([3, -1, 0, 1, 3])}
    if nan:
        arrays["a"][1, 2] = arrays["a"][3, 0] = arrays["v"][1] = np.nan
    return {**arrays, "p": (np.diag([4, 5, 6, 7]) + 1).astype(dtype)}
