"""Small-object detection for drones."""

from pkgutil import extend_path

# In a checkout, the generated `uav_detection.msg` lies in the colcon install, not beside this file.
__path__ = extend_path(__path__, __name__)
