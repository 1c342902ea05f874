from typing import Any

import popdist


def configureSessionOptions(opts: Any) -> None:
    """Gives a `popart.SessionOptions` the replicas of the launch."""
    opts.replicatedGraphCount = popdist.getNumLocalReplicas()
    opts.enableReplicatedGraphs = opts.replicatedGraphCount > 1
