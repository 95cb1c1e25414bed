"""PyTorch: FP32 on a CPU, and FP16 in a CUDA graph on a GPU."""

from __future__ import annotations

import torch

from uav_detection.core.families import Candidates
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import WEIGHTS, Model
from uav_detection.errors import BackendAbsentError
from uav_detection.inference.runtime import Runtime
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network

_WARM_UP_RUNS = 3


class TorchRuntime(Runtime):
    """Runs a network eagerly, on the device that holds it."""

    def __init__(self, network: Network, info: Manifest) -> None:
        super().__init__(info)
        self._network = network.for_inference()
        self._device = next(network.parameters()).device
        self.description = f"PyTorch {torch.__version__}, {self._device.type.upper()}, FP32"

    @torch.inference_mode()
    def run(self) -> Candidates:
        outputs = self._network(torch.from_numpy(self.canvas)[None].to(self._device))
        return self.family.decode([output.cpu().numpy() for output in outputs])


class TorchCudaRuntime(Runtime):
    def __init__(self, network: Network, info: Manifest) -> None:
        super().__init__(info)
        self.description = f"PyTorch {torch.__version__}, {torch.cuda.get_device_name()}, FP16"
        # The graph holds addresses only, so everything that it touches must stay referenced.
        self._network = network.for_inference(torch.float16).cuda()
        self._host_image = torch.from_numpy(self.canvas)[None].pin_memory()
        self.family.inputs[info.input_name] = self._host_image.numpy()
        self._image = self._host_image.cuda()
        self._stream = torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._network(self._image)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._outputs = self._network(self._image)
        self._host_outputs = [output.cpu().pin_memory() for output in self._outputs]

    def run(self) -> Candidates:
        with torch.cuda.stream(self._stream):
            self._image.copy_(self._host_image, non_blocking=True)
            self._graph.replay()
            for host, output in zip(self._host_outputs, self._outputs, strict=True):
                host.copy_(output, non_blocking=True)
        self._stream.synchronize()
        return self.family.decode([output.numpy() for output in self._host_outputs])


def start_on_cpu(model: Model) -> Runtime:
    return TorchRuntime(load_network(model.file(WEIGHTS), model.info), model.info)


def start_on_cuda(model: Model) -> Runtime:
    if not torch.cuda.is_available():
        raise BackendAbsentError(f"PyTorch {torch.__version__} finds no CUDA device.")
    network = load_network(model.file(WEIGHTS), model.info)
    if not model.info.has_graphs:  # a CUDA graph needs fixed shapes too
        return TorchRuntime(network.cuda(), model.info)
    return TorchCudaRuntime(network, model.info)
