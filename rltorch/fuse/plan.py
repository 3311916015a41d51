"""The shape of a kernel, which each kind of device chooses for itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """How lanes are laid out in the generated code."""

    width: int  # lanes in a vector
    unroll: int  # vectors in flight, so that one works while another waits for memory
    block: int  # lanes in a block: a multiple of width * unroll
    cuda: bool = False
    avx512: bool = False  # whether the processor has its masks and permutes

    @property
    def slot_bytes(self) -> int:
        """An odd number of cache lines, so that slots do not compete for the same cache sets."""
        return (-(-self.block * 8 // 64) | 1) * 64

    @property
    def one_pass(self) -> bool:
        """Whether each instruction covers the whole block, which makes phases needless."""
        return self.block == self.width * self.unroll
