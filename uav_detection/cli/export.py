"""`uav-detect export`."""

from __future__ import annotations

import click

from uav_detection.errors import needs_train_extra
from uav_detection.inference.model_files import find_model


@click.command()
@click.argument("weights")
def export(weights: str) -> None:
    """Write the FP32 and FP16 ONNX graphs beside a .safetensors model."""
    with needs_train_extra():
        from uav_detection.training.export import export as export_model

    for path in export_model(find_model(weights)):
        click.echo(path)
