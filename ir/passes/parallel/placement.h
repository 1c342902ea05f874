#pragma once

#include "ir/passes/step.h"

namespace tilestep::passes {

/// Gives every op but the sources an IPU, and a stage if and only if the step is pipelined. Notes the cuts in `step`.
void assignPlaces(Step& step, GraphId graph, const StepOptions& options);

/// Merges neighbouring stages that share an IPU and numbers the rest from 0. Returns each stage's IPU.
Ints compactStages(Graph& graph);

/// Places each constant and variable read that has no IPU yet with its earliest consumer.
void placeSources(Graph& graph, bool pipelined);

/// Where a value goes that no op uses: the first stage, or else the first IPU.
OpContext firstPlaceOf(const Graph& graph, bool pipelined);

void sortByStage(Graph& graph);

/// Gives each op that runs graphs its own copies of them, placed where it is.
void placeSubgraphs(Program& program, GraphId graph);

/// These two refuse a model whose annotations are incomplete or contradict each other.
void checkIpuAnnotations(const Graph& forward, Sharding sharding);
void checkStageAnnotations(const Graph& forward, Sharding sharding);

}  // namespace tilestep::passes
