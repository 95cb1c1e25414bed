"""Options that several commands share."""

import click

from uav_detection.inference.backends import BACKEND_CHOICES

model = click.option(
    "--model",
    default="fasterdet",
    show_default=True,
    help="A shipped model's name, or a .safetensors or .onnx file.",
)
backend = click.option(
    "--backend",
    type=click.Choice(BACKEND_CHOICES),
    default="auto",
    show_default=True,
    help="The runtime. auto takes the fastest that works.",
)
