"""The distinct convolution layers of ResNet-50 (v1.5) and VGG-16 and a few others, at batch 8."""

from profile_codelet.codelets.errors import CodeletError, suggestion
from profile_codelet.codelets.shapes import ConvShape


def _layer(inputs: int, outputs: int, image: int, taps: int, stride: int = 1) -> ConvShape:
    return ConvShape(8, inputs, outputs, image, image, taps, taps, stride, taps // 2)


def _resnet_stage(stage: int, width: int, image: int) -> dict[str, ConvShape]:
    """A stage of bottleneck blocks. Its first block takes the previous stage's output."""
    stride, inputs = (1, width) if stage == 2 else (2, 2 * width)
    name = f"resnet50.conv{stage}"
    layers = {
        f"{name}_entry": _layer(inputs, width, image * stride, 1),
        f"{name}_3x3": _layer(width, width, image, 3),
        f"{name}_expand": _layer(width, 4 * width, image, 1),
        f"{name}_reduce": _layer(4 * width, width, image, 1),
    }
    if stride > 1:
        layers[f"{name}_3x3_stride2"] = _layer(width, width, image * stride, 3, stride)
        layers[f"{name}_shortcut"] = _layer(inputs, 4 * width, image * stride, 1, stride)
    return layers


RESNET50 = {
    "resnet50.conv1": _layer(3, 64, 224, 7, stride=2),
    **_resnet_stage(2, 64, 56),
    **_resnet_stage(3, 128, 28),
    **_resnet_stage(4, 256, 14),
    **_resnet_stage(5, 512, 7),
}
VGG16 = {
    "vgg16.conv1_1": _layer(3, 64, 224, 3),
    "vgg16.conv1_2": _layer(64, 64, 224, 3),
    "vgg16.conv2_1": _layer(64, 128, 112, 3),
    "vgg16.conv2_2": _layer(128, 128, 112, 3),
    "vgg16.conv3_1": _layer(128, 256, 56, 3),
    "vgg16.conv3_2": _layer(256, 256, 56, 3),
    "vgg16.conv4_1": _layer(256, 512, 28, 3),
    "vgg16.conv4_2": _layer(512, 512, 28, 3),
    "vgg16.conv5_1": _layer(512, 512, 14, 3),
}
# Sizes that those two lack: 5×5 filters, odd images, channels that are no power of two.
OTHERS = {
    "alexnet.conv2": _layer(96, 256, 27, 5),
    "alexnet.conv3": _layer(256, 384, 13, 3),
    "alexnet.conv4": _layer(384, 384, 13, 3),
    "alexnet.conv5": _layer(384, 256, 13, 3),
    "inception3.mixed5_1x1": _layer(288, 64, 35, 1),
    "inception3.mixed5_5x5": _layer(48, 64, 35, 5),
    "inception3.mixed5_3x3a": _layer(64, 96, 35, 3),
    "inception3.mixed5_3x3b": _layer(96, 96, 35, 3),
}
LAYERS = RESNET50 | VGG16 | OTHERS
DEFAULT_SHAPE = LAYERS["resnet50.conv3_3x3"]


def find_layer(name: str) -> ConvShape:
    if name in LAYERS:
        return LAYERS[name]
    hint = suggestion(name.lower(), LAYERS)
    raise CodeletError(f"unknown layer {name!r}; {hint}`profile-codelet list` shows them all")
