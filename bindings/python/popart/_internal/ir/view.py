from popxl._graph.tensor import Region

__all__ = ["Region"]
