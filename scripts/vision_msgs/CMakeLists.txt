cmake_minimum_required(VERSION 3.16)
project(vision_msgs)

foreach(package ament_cmake geometry_msgs rosidl_default_generators std_msgs)
  find_package(${package} REQUIRED)
endforeach()

# The definitions ship with the package, which also reads and writes bags with them.
get_filename_component(definitions ../../config/vision_msgs ABSOLUTE)
file(GLOB messages RELATIVE ${definitions} CONFIGURE_DEPENDS ${definitions}/msg/*.msg)
list(TRANSFORM messages PREPEND "${definitions}:")
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
