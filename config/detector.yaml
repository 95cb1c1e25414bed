# The detector node's parameters. Launch arguments of the same names override them.
/**:
  ros__parameters:
    model: fasterdet     # a shipped model's name, or a model file's path
    backend: auto        # or tensorrt, torch-cuda, openvino, onnxruntime, torch-cpu
    conf: -1.0           # the lowest score to publish; -1 takes the model's own
    # classes: [car, van]  # all, if left out
    max_detections: 500
