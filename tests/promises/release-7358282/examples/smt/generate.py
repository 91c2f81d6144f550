"""Writes factoring problems over bit vectors, as instances/factor_BITS_STATUS.smt2."""

from math import isqrt
from pathlib import Path

PROBLEM = """(set-logic QF_BV)
(set-info :status {status})
(declare-const p (_ BitVec {bits}))
(declare-const q (_ BitVec {bits}))
(assert (= (bvmul ((_ zero_extend {bits}) p) ((_ zero_extend {bits}) q)) (_ bv{product} {wide})))
(check-sat)
"""


def prime_below(limit: int) -> int:
    return next(n for n in range(limit - 1, 1, -1) if all(n % d for d in range(2, isqrt(n) + 1)))


Path("instances").mkdir(exist_ok=True)
for bits in (8, 11, 14):
    composite = prime_below(2**bits * 9 // 10) * prime_below(2**bits * 6 // 10)
    for status, product in (("sat", composite), ("unsat", prime_below(composite))):
        text = PROBLEM.format(status=status, bits=bits, product=product, wide=2 * bits)
        Path(f"instances/factor_{bits}_{status}.smt2").write_text(text)
