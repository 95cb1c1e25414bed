<?xml version="1.0"?>
<package format="3">
  <name>uav_detection</name>
  <version>0.4.0</version>
  <description>Finds small objects in drone camera frames and publishes them as vision_msgs detections.</description>
  <maintainer email="maintainers@users.noreply.uavdetection.example">uav_detection maintainers</maintainer>
  <license>Apache-2.0</license>
  <license>CC-BY-NC-SA-3.0</license> <!-- the weights in models/ -->

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>

  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- rosdep has no keys for anyascii, av, openvino and safetensors, and Ubuntu's protobuf and
       pydantic are too old, so docs/install.md installs those with pip. rosbags brings lz4 and
       backports.zstd. On Humble, onnxruntime's key would replace the system's NumPy. -->
  <exec_depend>python3-click</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend condition="$ROS_DISTRO != humble">python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-protobuf</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>ament_cmake_pytest</test_depend>
  <test_depend>cv_bridge</test_depend> <!-- only to compare pixels with -->
  <test_depend>python3-pytest</test_depend>

  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
