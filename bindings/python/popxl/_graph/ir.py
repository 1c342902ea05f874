"""The graphs, buffers and options of one PopXL program."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator

from popart._dataflow import DataFlow
from popart._enums import VirtualGraphMode
from popart._errors import popart_exception
from popart._options import SessionOptions
from popart._patterns import Patterns
from popxl._graph.exchange import ExchangeOp, RemoteBufferInfo
from popxl._graph.graph import Graph
from popxl._graph.op import Op
from popxl._graph.tensor import Place, Tensor, TensorType

_ids = itertools.count()


class Ir:
    def __init__(self) -> None:
        self.id = next(_ids)
        self.op_ids = itertools.count(100)
        self.clashes = itertools.count()
        self.rewirings = 0
        """Counts the edits that change where an existing tensor comes from."""
        self._subgraphs = itertools.count()
        self.main_graph = Graph(self, "")
        self.graphs: dict[str, Graph] = {"": self.main_graph}
        self.remote_buffers: list[RemoteBufferInfo] = []
        self.options = SessionOptions()
        self.options.virtualGraphMode = VirtualGraphMode.Manual
        self.options.enableExplicitIR(True)
        self.options.aliasZeroCopy = self.options.enableInplaceAmbiguityChecking = True
        self.host_transfers = 1
        self.is_frozen = False
        self.facade: object = None
        """The one PopXL object that stands for this Ir."""

    @property
    def replicas(self) -> int:
        if self.options.enableDistributedReplicatedGraphs:
            return self.options.globalReplicationFactor
        return self.local_replicas

    @property
    def local_replicas(self) -> int:
        return self.options.replicatedGraphCount if self.options.enableReplicatedGraphs else 1

    def add_graph(self, graph_id: str) -> Graph:
        """Numbers the id if it is taken."""
        self.check_editable()
        if graph_id in self.graphs:
            return self.add_subgraph(graph_id)
        graph = self.graphs[graph_id] = Graph(self, graph_id)
        return graph

    def add_subgraph(self, name: str) -> Graph:
        return self.add_graph(f"{name}_subgraph({next(self._subgraphs)})")

    def remove_graph(self, graph: Graph) -> None:
        """Forgets a graph that nothing calls, and the calls that it makes."""
        for op_id in graph.getOpIds():
            graph.eraseOp(op_id)
        del self.graphs[graph.id]

    def check_editable(self) -> None:
        if self.is_frozen:
            raise popart_exception("The Ir cannot be changed once a Session has been made from it")

    def freeze(self) -> None:
        """Drops the graphs that are never called, and refuses all edits from now on."""
        self.graphs = {graph.id: graph for graph in self.reachable_graphs()}
        for graph in self.graphs.values():
            graph.call_sites = [site for site in graph.call_sites if site.graph.id in self.graphs]
        self.is_frozen = True

    def reachable_graphs(self) -> list[Graph]:
        """The main graph and those that it calls, each after its callees."""
        found: dict[Graph, None] = {}

        def visit(graph: Graph, callers: tuple[Graph, ...]) -> None:
            if graph in callers:
                raise popart_exception(f"Graph '{graph.id}' calls itself. Recursion is not possible: use repeat.")
            if graph not in found:
                for callee in graph.callees():
                    visit(callee, (*callers, graph))
                found[graph] = None

        visit(self.main_graph, ())
        return list(found)

    def ipus_per_replica(self) -> int:
        ops = [op for graph in self.reachable_graphs() for op in graph.ops.values()]
        places = [op.settings.place for op in ops] + [op.input_place(index) for op in ops for index in op.inputs]
        return 1 + max((place.ipu for place in places if isinstance(place, Place)), default=0)

    def all_ops(self) -> Iterator[Op]:
        return (op for graph in self.graphs.values() for op in graph.ops.values())

    def streams(self, *, loaded: bool) -> list[Tensor]:
        """The streams that some op loads from, or else stores to."""
        transfers = (t for op in self.all_ops() if isinstance(op, ExchangeOp) for t in op.transfers)
        return list(dict.fromkeys(t.port for t in transfers if isinstance(t.port, Tensor) and t.is_load == loaded))

    def variables(self) -> list[Tensor]:
        return [tensor for tensor in self.main_graph.tensors.values() if tensor.kind is TensorType.Variable]

    def getMainGraph(self) -> Graph:
        return self.main_graph

    def getAllGraphs(self) -> list[Graph]:
        return list(self.graphs.values())

    def getGraph(self, graph_id: str) -> Graph:
        return self.graphs[graph_id]

    def hasGraph(self, graph_id: str) -> bool:
        return graph_id in self.graphs

    def getSessionOptions(self) -> SessionOptions:
        return self.options

    def getDataFlow(self) -> DataFlow:
        return DataFlow(self.host_transfers, [stream.id for stream in self.streams(loaded=False)])

    def setDataFlow(self, dataFlow: DataFlow) -> None:
        """Every stream that is stored to is returned, so only the number of batches matters."""
        self.check_editable()
        for anchor in dataFlow.anchors():
            if self.main_graph.getTensor(anchor).kind is not TensorType.Stream:
                raise popart_exception(f"Anchor '{anchor}' is not a stream. Use d2h_stream and host_store.")
        self.host_transfers = dataFlow.batchesPerStep()

    def setPatterns(self, patterns: Patterns) -> None:
        """Patterns keep the results, and Tilestep's own simplification does their work."""

    def applyPreAliasPatterns(self, graph: Graph) -> None:
        """See `setPatterns`."""

    def applyInplacePattern(self, graph: Graph) -> None:
        """Storage is reused wherever liveness allows, whether or not an op is in place."""

    def updateVertices(self) -> None:
        """Ops hold nothing that is derived from their neighbours, so there is nothing to update."""

    def logIr(self) -> None:
        for op in self.all_ops():
            logging.getLogger("popart.ir").debug("%s: %s -> %s", op, op.getInputTensors(), op.getOutputTensors())
