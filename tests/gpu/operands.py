"""Edge, random and hard-to-round operands for compare_forms.py, as 64-bit words."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

# The exponent and fraction bits of each float type.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "tf32": (8, 23)}
ONE = np.uint64(1)


class Generator:
    """Draws arrays of `count` operands."""

    def __init__(self, count: int, seed: int) -> None:
        self.count = count
        self.rng = np.random.default_rng(seed)

    def below(self, bound: int) -> Words:
        return self.rng.integers(bound, size=self.count, dtype=np.uint64)

    def mix(self, *choices: Words) -> Words:
        """One of the choices at random for each element."""
        return np.stack(choices)[self.below(len(choices)), np.arange(self.count)]

    def integers(self, bits: int) -> Words:
        """Small, near a power of two, of any magnitude or uniform; a quarter complemented."""
        uniform = self.below(1 << bits)
        near_power = (ONE << self.below(bits)) + self.below(5) - np.uint64(2)
        value = self.mix(self.below(4), near_power, uniform >> self.below(bits), uniform)
        return np.where(self.below(4) == 0, ~value, value) & np.uint64((1 << bits) - 1)

    def floats(self, kind: str) -> Words:
        """Weighted towards the ends of the range, the range of integers, and short fractions."""
        exponent_bits, fraction_bits = FORMATS[kind]
        top = (1 << exponent_bits) - 1
        exponent = self.mix(
            self.below(2),
            self.below(fraction_bits + 8),
            top - self.below(4),
            top // 2 - 2 + self.below(5),
            top // 2 - 26 + self.below(92) if top > 31 else self.below(top),
            top // 2 - 152 + self.below(290) if top > 255 else self.below(top),
            self.below(top + 1),
        )
        short = self.below(1 << fraction_bits) << self.below(fraction_bits + 1)
        zero = np.zeros(self.count, np.uint64)
        fraction = self.mix(zero, short, self.integers(fraction_bits), self.below(1 << 52))
        sign = self.below(2) << np.uint64(exponent_bits)
        fraction &= np.uint64((1 << fraction_bits) - 1)
        return (sign | exponent & np.uint64(top)) << np.uint64(fraction_bits) | fraction

    def of_kind(self, kind: str) -> Words:
        if kind in FORMATS:
            return self.floats(kind)
        if kind.startswith("e"):
            return self.below(1 << 16)
        if kind.endswith("x2"):
            return self.of_kind(kind[:-2]) << np.uint64(16) | self.of_kind(kind[:-2])
        if kind == "pred":
            return self.below(2)
        if kind == "n":
            return self.mix(self.below(34), self.below(66), self.below(256))
        # An 8-bit source sits in a 16-bit register, whose upper half must not matter.
        return self.integers(max(16, int(kind[1:])))

    def hard_quotients(self, kind: str) -> tuple[Words, Words]:
        """Pairs whose quotient is as near as can be to a midpoint or a representable number.

        For an odd d, q = k / d modulo 2^n makes d q - k a multiple of 2^n: that is the numerator.
        A quarter aim at the coarser grid of a subnormal result.
        """
        exponent_bits, fraction_bits = FORMATS[kind]
        mask = np.uint64((1 << fraction_bits) - 1)
        divisors = self.floats(kind) | ONE
        mantissa = divisors & mask | mask + ONE
        inverse = mantissa.copy()
        for _ in range(5):
            inverse *= np.uint64(2) - mantissa * inverse
        lost = np.where(self.below(4) == 0, self.below(4) + ONE, np.uint64(0))
        digits = np.uint64(fraction_bits + 2) - lost
        offset = self.below(4) * np.uint64(2) - np.uint64(3)
        quotient = offset * inverse & (ONE << digits) - ONE
        # The product's low word is exact; an f64 estimate settles what lies above it.
        low = (mantissa * quotient - offset) >> digits
        rough = (mantissa * (quotient / np.exp2(digits))).astype(np.uint64)
        numerator = rough + ((low - rough + np.uint64(128)) & np.uint64(255)) - np.uint64(128)
        numerators = self.with_mantissa(kind, numerator)
        top = np.uint64((1 << exponent_bits) - 1)
        exponent = (divisors >> np.uint64(fraction_bits)) - top // 2 + self.below(2) + ONE - lost
        tiny = numerators & mask | (exponent & top) << np.uint64(fraction_bits)
        return np.where(lost > 0, tiny, numerators), divisors

    def hard_squares(self, kind: str) -> Words:
        """Numbers whose root is nearly a midpoint or representable: s² - k, with s² = k mod 2^n."""
        fraction_bits = FORMATS[kind][1]
        digits = fraction_bits + 2
        offset = (self.below(1 << 14) - np.uint64(1 << 13)) * np.uint64(8) + ONE
        root = np.ones(self.count, np.uint64)
        for bit in range(3, digits + 2):
            root += ((root * root - offset) >> np.uint64(bit) & ONE) << np.uint64(bit - 1)
        root = self.mix(root, -root) & np.uint64((1 << digits) - 1)
        shift = np.uint64(digits) + self.below(2)
        low = (root * root - offset) >> shift
        rough = (root * (root / np.exp2(shift))).astype(np.uint64)
        square = rough + ((low - rough + np.uint64(128)) & np.uint64(255)) - np.uint64(128)
        positive = np.uint64((1 << sum(FORMATS[kind])) - 1)
        return self.with_mantissa(kind, square) & positive

    def with_mantissa(self, kind: str, integers: Words) -> Words:
        """Floats with the leading digits of `integers`, and any sign and exponent."""
        fraction_bits = FORMATS[kind][1]
        mask = np.uint64((1 << fraction_bits) - 1)
        digits = integers.astype(np.float64).view(np.uint64) >> np.uint64(52 - fraction_bits)
        result: Words = self.floats(kind) & ~mask | digits & mask
        return result


def hard_operands(operation: str, kind: str, count: int) -> list[Words]:
    """More operands for a correctly rounded `div`, `rcp` or `sqrt`."""
    generator = Generator(count, seed=99)
    if operation == "div":
        return list(generator.hard_quotients(kind))
    if kind == "f32":
        # Every fraction, with exponents of both parities.
        return [np.arange(127 << 23, 129 << 23, dtype=np.uint64)]
    if operation == "sqrt":
        return [generator.hard_squares(kind)]
    # Fractions near either end have reciprocals near midpoints.
    mask = np.uint64((1 << 52) - 1)
    near_end = generator.below(1 << 28) >> generator.below(28)
    return [generator.floats(kind) & ~mask | generator.mix(near_end, mask - near_end)]
