"""Running kernels on Dask workers. Dask's scheduler does all the transport."""
