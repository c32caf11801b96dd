"""C's arithmetic types, and expressions that are defined for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scalar:
    name: str
    bits: int
    signed: bool = True
    floating: bool = False

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << self.bits - self.signed) - 1

    def literal(self, value: int) -> str:
        return f"({self.name}){value}{'LL' if self.signed else 'ULL'}"

    def of(self, bits: str) -> str:
        """A value made from a u64. Floating values are whole, so that their sums are exact."""
        return f"({self.name})(({bits}) & 15)" if self.floating else f"({self.name})({bits})"

    def small(self, bits: str) -> str:
        """A value that every iteration can add without overflow or rounding."""
        return f"({self.name})(({bits}) & 15)"

    def digest(self, value: str) -> str:
        """The value as a u64."""
        if self.floating:
            return f"bits_of({value})"
        if self.bits > 64:
            return f"((u64)({value}) + 3 * (u64)({value} >> 64))"
        return f"(u64)({value})"


U8 = Scalar("unsigned char", 8, signed=False)
U64 = Scalar("u64", 64, signed=False)
INTEGERS = [
    Scalar("signed char", 8),
    U8,
    Scalar("short", 16),
    Scalar("unsigned short", 16, signed=False),
    Scalar("int", 32),
    Scalar("unsigned", 32, signed=False),
    Scalar("long", 64),
    U64,
]
FLOATS = [Scalar("float", 32, floating=True), Scalar("double", 64, floating=True)]
COMMON = INTEGERS + FLOATS
# Clang has no inline atomics for these, so their reductions take another path.
WIDE = [Scalar("long double", 80, floating=True), Scalar("__int128", 128)]
