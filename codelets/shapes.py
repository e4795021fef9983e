"""The geometry of a 2-D convolution."""

from dataclasses import astuple, dataclass

from profile_codelet.codelets.errors import CodeletError


@dataclass(frozen=True)
class ConvShape:
    """A possible convolution, named as in the forward pass; an impossible one is refused."""

    batch: int
    in_channels: int
    out_channels: int
    height: int
    width: int
    filter_height: int
    filter_width: int
    stride: int = 1
    pad: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name == "pad" else 1
            if value < least:
                raise CodeletError(
                    f"{name.replace('_', ' ')} is {value}; it must be {least} or more"
                )
        if self.out_height < 1 or self.out_width < 1:
            raise CodeletError(
                f"a {self.filter_height}×{self.filter_width} filter does not fit a "
                f"{self.height}×{self.width} image with padding {self.pad}; "
                "use a smaller filter, a larger image or more padding"
            )

    @property
    def out_height(self) -> int:
        return (self.height + 2 * self.pad - self.filter_height) // self.stride + 1

    @property
    def out_width(self) -> int:
        return (self.width + 2 * self.pad - self.filter_width) // self.stride + 1

    @property
    def input_dims(self) -> tuple[int, int, int, int]:
        return self.batch, self.in_channels, self.height, self.width

    @property
    def output_dims(self) -> tuple[int, int, int, int]:
        return self.batch, self.out_channels, self.out_height, self.out_width

    @property
    def filter_dims(self) -> tuple[int, int, int, int]:
        return self.out_channels, self.in_channels, self.filter_height, self.filter_width

    @property
    def taps(self) -> int:
        return self.filter_height * self.filter_width

    @property
    def sizes(self) -> tuple[int, ...]:
        """The fields of `struct conv_shape` in native/shape.h."""
        return *astuple(self)[1:], self.out_height, self.out_width

    @property
    def flops(self) -> int:
        """One pass as a direct convolution, padding included: the count that peers report."""
        outputs = self.batch * self.out_channels * self.out_height * self.out_width
        return 2 * outputs * self.in_channels * self.filter_height * self.filter_width

    @property
    def unpadded_flops(self) -> int:
        """`flops` less the products with padding, which a kernel may skip."""
        down = self._taps_inside(self.height, self.filter_height, self.out_height)
        across = self._taps_inside(self.width, self.filter_width, self.out_width)
        return 2 * self.batch * self.in_channels * self.out_channels * down * across

    def _taps_inside(self, size: int, taps: int, outputs: int) -> int:
        """Along one axis, the pairs of output and tap that fall on the image."""

        def before(edge: int) -> int:
            whole = min(max((edge - taps) // self.stride + 1, 0), outputs)
            cut = min(-(-edge // self.stride), outputs) - whole
            return whole * taps + cut * edge - self.stride * cut * (2 * whole + cut - 1) // 2

        return before(self.pad + size) - before(self.pad)

    def __str__(self) -> str:
        return (
            f"batch {self.batch}, {self.in_channels}→{self.out_channels} channels, "
            f"{self.height}×{self.width}, {self.filter_height}×{self.filter_width} filter, "
            f"stride {self.stride}, pad {self.pad}"
        )
