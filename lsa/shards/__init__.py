"""Work on a collection of shards: on threads, spilled to disk, or on a Dask cluster."""
