#include "ir/numerics/gemm_kernel.h"

#include <Eigen/Core>

#ifndef TILESTEP_ISA
#define TILESTEP_ISA baseline
#endif

namespace tilestep::TILESTEP_ISA {
namespace {

template <class T>
void multiply(GemmShape shape, const T* lhs, const T* rhs, T* result) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Matrix>(result, shape.rows, shape.columns).noalias() =
      Eigen::Map<const Matrix>(lhs, shape.rows, shape.inner) *
      Eigen::Map<const Matrix>(rhs, shape.inner, shape.columns);
}

}  // namespace

void gemm(GemmShape shape, const float* lhs, const float* rhs, float* result) { multiply(shape, lhs, rhs, result); }
void gemm(GemmShape shape, const double* lhs, const double* rhs, double* result) { multiply(shape, lhs, rhs, result); }

}  // namespace tilestep::TILESTEP_ISA
