// The functions on which activations and softmaxes spend their time.

#include <Eigen/Core>

#include "ir/numerics/simd_kernels.h"

namespace tilestep::TILESTEP_ISA {
namespace {

namespace simd = Eigen::internal;

using Packet = simd::packet_traits<double>::type;
constexpr std::int64_t lanes = simd::packet_traits<double>::size;

Packet all(double value) { return simd::pset1<Packet>(value); }

Packet clamped(Packet x, double limit) { return simd::pmax(simd::pmin(x, all(limit)), all(-limit)); }

template <int Terms>
Packet polynomial(Packet x, const double (&highestFirst)[Terms]) {
  Packet sum = all(highestFirst[0]);
  for (int term = 1; term < Terms; ++term) sum = simd::pmadd(sum, x, all(highestFirst[term]));
  return sum;
}

/// Float32 is 0 or infinite well before this limit, and float64 is still normal.
Packet exp(Packet x) { return simd::pexp(clamped(x, 200)); }

Packet sigmoid(Packet x) { return simd::pdiv(all(1), simd::padd(all(1), exp(simd::pnegate(x)))); }

Packet tanh(Packet x) {
  const Packet power = exp(simd::padd(x, x));
  const Packet ratio = simd::pdiv(simd::psub(power, all(1)), simd::padd(power, all(1)));
  // The ratio cancels near 0, where the function is x to within x^2 / 3 of itself.
  return simd::pselect(simd::pcmp_lt(simd::pabs(x), all(1e-5)), x, ratio);
}

/// x P(x^2) / Q(x^2), fitted to erf on [0, 4] with a relative error of 1.7e-10. Beyond 4, float32 rounds erf to 1.
Packet erf(Packet x) {
  constexpr double p[]{1.06640368956732e-06, 6.09532193782526e-05, 0.00089302554165858, 0.0107883779324352,
                       0.0775336159683317,   0.324515979733002,    1.12837916691524};
  constexpr double q[]{4.5151791486628e-08, 1.06827897750839e-05, 0.000243592021758559, 0.00332408308749843,
                       0.0298402699747942,  0.175688487509164,    0.620928124144055,    1.0};
  x = clamped(x, 4);
  const Packet square = simd::pmul(x, x);
  return simd::pdiv(simd::pmul(x, polynomial(square, p)), polynomial(square, q));
}

/// The last elements are padded to a whole packet, so that a result does not depend on its place.
template <Packet Function(Packet)>
[[gnu::flatten]] void map(const float* x, float* result, std::int64_t count) {
  constexpr std::int64_t chunk = 256;
  double wide[chunk];
  for (std::int64_t part = 0; count > 0; count -= part, x += part, result += part) {
    part = count < chunk ? count : chunk;
    simd::pstoreu(wide + (part - 1) / lanes * lanes, all(0));
    for (std::int64_t i = 0; i < part; ++i) wide[i] = x[i];
    for (std::int64_t i = 0; i < part; i += lanes) simd::pstoreu(wide + i, Function(simd::ploadu<Packet>(wide + i)));
    // What the clamps make of a NaN depends on the instruction set.
    for (std::int64_t i = 0; i < part; ++i) result[i] = __builtin_isnan(x[i]) ? x[i] : static_cast<float>(wide[i]);
  }
}

}  // namespace

extern const FunctionKernels functionKernels{map<exp>, map<sigmoid>, map<tanh>, map<erf>};

}  // namespace tilestep::TILESTEP_ISA
