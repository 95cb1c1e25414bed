cmake_minimum_required(VERSION 3.16)
project(vision_msgs)

foreach(package ament_cmake geometry_msgs rosidl_default_generators std_msgs)
  find_package(${package} REQUIRED)
endforeach()

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
