"""ncnn as a peer: its float32 forward convolution, by the algorithm that it chooses itself."""

from contextlib import ExitStack
from typing import Any

import ncnn
import numpy as np

from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.drivers.bench.errors import PeerError
from profile_codelet.drivers.bench.peer import OPENMP_LINGER_S, PreparedPeer, Problem
from profile_codelet.drivers.harness.timing import Contender
from profile_codelet.profiler.system.files import nameless_file

# ncnn turns some of these on by default, and then no longer computes in float32 on the CPU.
SHORTCUTS = (
    "use_vulkan_compute",
    "use_fp16_packed",
    "use_fp16_storage",
    "use_fp16_arithmetic",
    "use_bf16_packed",
    "use_bf16_storage",
)
MODEL_MAGIC = 7767517
FLOAT32_WEIGHTS_TAG = bytes(4)
KEEP_PACKED = 1


class Ncnn:
    name = "ncnn"
    passes = ("fp",)

    def __init__(self) -> None:
        self.version = str(ncnn.__version__)

    def prepare(self, owner: ExitStack, problem: Problem, threads: int = 1) -> PreparedPeer:
        images, filters = problem.operands
        network = _Network(problem.shape, filters, threads)
        owner.callback(network.close)
        network.load_images(images)
        network.run()
        problem.check(self.name, network.result())
        linger_s = OPENMP_LINGER_S if threads > 1 else 0.0
        return PreparedPeer(Contender(network.run, problem.shape.flops, linger_s))


class _Network:
    """One convolution, as it runs in the middle of a network: packed input, packed output."""

    def __init__(self, shape: ConvShape, filters: Array, threads: int) -> None:
        # With allocators of our own, ncnn hands over its output without copying it.
        self._blobs, self._workspace = ncnn.PoolAllocator(), ncnn.PoolAllocator()
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._net = ncnn.Net()
        self._net.opt.num_threads = threads
        for shortcut in SHORTCUTS:
            if hasattr(self._net.opt, shortcut):
                setattr(self._net.opt, shortcut, False)
        with nameless_file() as graph, nameless_file() as weights:
            graph.write(f"{_graph(shape)}\n".encode())
            weights.write(FLOAT32_WEIGHTS_TAG + filters.tobytes())
            graph_path, weights_path = (f"/proc/self/fd/{it.fileno()}" for it in (graph, weights))
            _require(self._net.load_param(graph_path), "read the layer")
            _require(self._net.load_model(weights_path), "transform the weights")

    def load_images(self, images: Array) -> None:
        """Pack them as ncnn would, which a layer of ncnn's own shows."""
        for image in images:
            self._inputs.append(ncnn.Mat())
            self._extract("image", ncnn.Mat(image).clone(), "x", self._inputs[-1])
            self._outputs.append(ncnn.Mat())

    def run(self) -> None:
        """ncnn's kernels take one image at a time."""
        for image, output in zip(self._inputs, self._outputs, strict=True):
            output.release()
            self._extract("x", image, "y", output)

    def result(self) -> Array:
        plain = [ncnn.convert_packing(output, 1, self._net.opt) for output in self._outputs]
        return np.stack([np.array(image) for image in plain])

    def close(self) -> None:
        """Blobs must go before the allocators that they came from."""
        for blob in (*self._inputs, *self._outputs):
            blob.release()
        self._net.clear()

    def _extract(self, source_name: str, source: Any, target_name: str, target: Any) -> None:
        with self._net.create_extractor() as extractor:
            extractor.set_blob_allocator(self._blobs)
            extractor.set_workspace_allocator(self._workspace)
            extractor.input(source_name, source)
            _require(extractor.extract(target_name, target, KEEP_PACKED), "run the layer")


def _graph(shape: ConvShape) -> str:
    """The shape hints (-23330) let ncnn choose the Winograd tile that suits the image."""
    x = f"-23330=4,3,{shape.width},{shape.height},{shape.in_channels}"
    y = f"-23330=4,3,{shape.out_width},{shape.out_height},{shape.out_channels}"
    settings = (
        f"0={shape.out_channels} 1={shape.filter_width} 11={shape.filter_height} "
        f"3={shape.stride} 4={shape.pad} 6={np.prod(shape.filter_dims)}"
    )
    layers = (
        f"Input input 0 1 image {x}",
        f"ReLU identity 1 1 image x {x} 0=1.0",  # A slope of 1: it only packs.
        f"Convolution convolution 1 1 x y {y} {settings}",
    )
    return "\n".join((str(MODEL_MAGIC), f"{len(layers)} {len(layers)}", *layers))


def _require(status: int, action: str) -> None:
    if status:
        raise PeerError(f"ncnn could not {action} (status {status})")
