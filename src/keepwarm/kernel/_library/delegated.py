"""The functions that a kernel has NumPy itself run, on the kernel's own memory.

Each must give new arrays whose number, dtypes and ranks follow from those of its arguments.
"""

from __future__ import annotations

from keepwarm.kernel._registry import Topic

Topic("Linear algebra").delegated("""
    linalg.solve linalg.inv linalg.pinv linalg.cholesky linalg.norm linalg.det linalg.slogdet
    linalg.qr linalg.svd linalg.eigh linalg.eigvalsh linalg.lstsq linalg.matrix_rank
    linalg.matrix_power linalg.multi_dot linalg.cond
""")
Topic("Products").delegated("dot tensordot inner vdot kron cross einsum convolve correlate")
Topic("Fourier transforms").delegated("""
    fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn
    fft.fftfreq fft.rfftfreq fft.fftshift fft.ifftshift
""")
SORTING = Topic("Sorting and searching")
SORTING.delegated("""
    sort argsort lexsort partition argpartition searchsorted digitize unique isin intersect1d
    union1d setdiff1d argwhere take_along_axis ix_ unravel_index ravel_multi_index
    setxor1d extract
""")
SORTING.delegated("ndarray.sort", changes_first=True)
Topic("Statistics").delegated("""
    histogram histogram2d bincount cov corrcoef median percentile quantile average diff gradient
    interp trapezoid polyval polyfit nansum nanmean nanstd nanvar nanmin nanmax nanmedian
    nanargmin nanargmax nanprod nancumsum nanpercentile nanquantile ediff1d histogram_bin_edges
""")
Topic("Of each element").delegated("gcd lcm ldexp frexp modf sinc isposinf isneginf")
Topic("Shapes and views").delegated("copyto put putmask place put_along_axis", changes_first=True)
Topic("Reductions").delegated("sum prod mean min max std var argmin argmax cumsum cumprod trace")
Topic("New arrays").delegated("""
    linspace logspace geomspace meshgrid indices tri triu_indices tril_indices diag_indices vander
    triu_indices_from tril_indices_from diag_indices_from diagflat hanning hamming blackman
""")
Topic("Joining and repeating").delegated(
    "repeat tile roll pad take delete insert dstack block select resize"
)
