import os
import subprocess
import sys

from conftest import require


def test_ros_starts_under_a_read_only_home(tmp_path):
    require("rclpy")
    unset = ("ROS_LOG_DIR", "ROS_HOME", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"HOME": "/proc/home", "TMPDIR": str(tmp_path)}
    program = "from uav_detection.ros.process import start_rclpy; start_rclpy()"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(tmp_path.glob("*/ros_log/*.log"))
